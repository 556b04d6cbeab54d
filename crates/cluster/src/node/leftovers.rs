//! What `kubeadm reset` leaves in the kernel, and would trouble the host's next life.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use super::run;

/// A host that lacks one of these programs has nothing that was made with it.
pub(super) fn remove() -> Result<(), String> {
    let tables = run("nft", &["list", "tables"]).unwrap_or_default();
    for family in ["ip", "ip6"] {
        if tables
            .lines()
            .any(|line| line == format!("table {family} kube-proxy"))
        {
            run("nft", &["delete", "table", family, "kube-proxy"])?;
        }
    }
    for program in ["iptables", "ip6tables"] {
        let saved = run(&format!("{program}-save"), &[]).unwrap_or_default();
        if saved.contains("\n:KUBE-") {
            restore(&format!("{program}-restore"), &without_kube_chains(&saved)).map_err(
                |error| format!("the KUBE chains of {program} cannot be removed: {error}"),
            )?;
        }
    }
    // The bridge keeps the address of its old pod subnet.
    for link in ["cni0", "kube-ipvs0"] {
        if Path::new("/sys/class/net").join(link).exists() {
            run("ip", &["link", "delete", link])?;
        }
    }
    Ok(())
}

fn restore(program: &str, changes: &str) -> std::io::Result<()> {
    let mut input = tempfile::tempfile()?;
    input.write_all(changes.as_bytes())?;
    input.rewind()?;
    let output = Command::new(program)
        .args(["--noflush", "--wait"])
        .stdin(input)
        .output()?;
    match output.status.success() {
        true => Ok(()),
        false => Err(std::io::Error::other(String::from_utf8_lossy(
            &output.stderr,
        ))),
    }
}

/// Turns the output of `iptables-save` into changes that leave all other rules alone.
fn without_kube_chains(saved: &str) -> String {
    let mut changes = String::new();
    for table in saved.split("\n*").skip(1) {
        let chains: Vec<_> = table
            .lines()
            .filter_map(|line| line.strip_prefix(":KUBE-")?.split(' ').next())
            .collect();
        if chains.is_empty() {
            continue;
        }
        let rules = table.lines().filter_map(|line| line.strip_prefix("-A "));
        let jumps = rules.filter(|rule| !rule.starts_with("KUBE-") && rule.contains(" -j KUBE-"));
        changes.extend(table.lines().next().map(|name| format!("*{name}\n")));
        changes.extend(
            chains
                .iter()
                .map(|chain| format!(":KUBE-{chain} - [0:0]\n")),
        );
        changes.extend(jumps.map(|rule| format!("-D {rule}\n")));
        changes.extend(chains.iter().map(|chain| format!("-X KUBE-{chain}\n")));
        changes.push_str("COMMIT\n");
    }
    changes
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_chains_of_kubernetes_and_the_jumps_to_them_go() {
        let saved = "# Generated\n*filter\n:INPUT DROP [0:0]\n:KUBE-FIREWALL - [0:0]\n\
            -A INPUT -j KUBE-FIREWALL\n-A INPUT -p tcp --dport 22 -j ACCEPT\n-A KUBE-FIREWALL -j DROP\n\
            COMMIT\n*nat\n:OUTPUT ACCEPT [0:0]\nCOMMIT\n";
        assert_eq!(
            super::without_kube_chains(saved),
            "*filter\n:KUBE-FIREWALL - [0:0]\n-D INPUT -j KUBE-FIREWALL\n-X KUBE-FIREWALL\nCOMMIT\n"
        );
    }
}
