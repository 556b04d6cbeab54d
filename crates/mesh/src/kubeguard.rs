//! Clears away the unit that the kubeguard Ansible role kept for a node that is now removed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use moorline_agent::systemd::{Manager, Systemd, Verb};

use crate::error::{Doing, Error};
use crate::network::parse_name;
use crate::store::remove_file;

const UNIT_FOLDER: &str = "/etc/systemd/system";
/// A unit that takes longer to stop is left to systemd, and loses its file all the same.
const STOP_LIMIT: Duration = Duration::from_secs(20);

/// Stops, disables and deletes these hosts' units, then reloads systemd. Gives those that existed.
pub async fn remove_units(hosts: &[String]) -> Result<Vec<String>, Error> {
    let units: Vec<_> = hosts
        .iter()
        .filter_map(|host| parse_name(host).ok())
        .map(|host| format!("kubeguard-peer-{host}.service"))
        .filter(|unit| fs::symlink_metadata(path_of(unit)).is_ok())
        .collect();
    if units.is_empty() {
        return Ok(units);
    }
    // Without systemd the file stays, or the unit would run on with nothing left to show it.
    let systemd = Systemd::connect(Manager::System)
        .await
        .doing("remove kubeguard's units")?;
    let mut deleted = Ok(());
    for unit in &units {
        if let Ok(job) = systemd.queue(Verb::Stop, unit).await {
            let _ = tokio::time::timeout(STOP_LIMIT, systemd.finished(&job)).await;
        }
        let _: Result<Vec<(String, String, String)>, _> =
            systemd.call("DisableUnitFiles", &(vec![unit], false)).await;
        deleted = deleted.and(remove_file(path_of(unit)).map(drop));
        let _ = systemd.reset_failed(unit).await;
    }
    systemd.reload().await.doing("reload systemd")?;
    deleted.map(|()| units)
}

fn path_of(unit: &str) -> PathBuf {
    Path::new(UNIT_FOLDER).join(unit)
}
