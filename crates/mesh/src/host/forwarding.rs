//! The kernel settings that let a node route its pods' packets.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::error::{Doing, Error};
use crate::layout::Family;

const IPV6_LINKS: &str = "/proc/sys/net/ipv6/conf";

pub(super) fn families() -> BTreeSet<Family> {
    let is_on = |family: &Family| holds(Path::new(switch(*family)), "1");
    [Family::V4, Family::V6].into_iter().filter(is_on).collect()
}

pub(super) fn turn_on(family: Family) -> Result<(), Error> {
    if family == Family::V6 {
        keep_router_advertisements()?;
    }
    set(Path::new(switch(family)), "1")
}

/// A router ignores advertisements unless told otherwise, and would lose a default route learnt from them.
fn keep_router_advertisements() -> Result<(), Error> {
    for link in fs::read_dir(IPV6_LINKS).into_iter().flatten().flatten() {
        let name = link.file_name();
        let is_underlay = !["all", "default", "lo"].iter().any(|other| name == *other)
            && !["moor", "veth"]
                .iter()
                .any(|start| name.to_string_lossy().starts_with(start));
        let setting = link.path().join("accept_ra");
        if is_underlay && holds(&setting, "1") {
            set(&setting, "2")?;
        }
    }
    Ok(())
}

fn switch(family: Family) -> &'static str {
    match family {
        Family::V4 => "/proc/sys/net/ipv4/ip_forward",
        Family::V6 => "/proc/sys/net/ipv6/conf/all/forwarding",
    }
}

fn holds(setting: &Path, value: &str) -> bool {
    fs::read_to_string(setting).is_ok_and(|text| text.trim() == value)
}

fn set(setting: &Path, value: &str) -> Result<(), Error> {
    fs::write(setting, value).doing(format_args!("set {}", setting.display()))
}
