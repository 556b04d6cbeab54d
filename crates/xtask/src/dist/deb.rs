//! The Debian package, in the format of deb(5).

use anyhow::Result;

use super::processor::Processor;
use super::tree::{Packer, Tree};
use super::{SUMMARY, VERSION, source};

const SETTINGS: &str = "etc/default/moorline";
const COPYRIGHT: &str = "Copyright (c) The Moorline contributors

Moorline may be used under the terms in LICENSE-MIT or in LICENSE-APACHE, at your option.
THIRD-PARTY has the terms of the libraries that are linked into it.
";

pub(super) fn file_name(processor: Processor) -> String {
    format!("moorline_{VERSION}_{}.deb", processor.debian_name())
}

pub(super) fn archive(mut data: Tree, processor: Processor, packer: &Packer) -> Result<Vec<u8>> {
    data.file(SETTINGS, source("packaging/systemd/default")?);
    data.file("usr/share/doc/moorline/copyright", COPYRIGHT);
    let data = data.with_folders();

    let mut control = Tree::default();
    control.file("control", fields(data.kibibytes(), processor.debian_name()));
    control.file("conffiles", format!("/{SETTINGS}\n"));
    for script in ["postinst", "postrm", "prerm"] {
        control.program(script, source(&format!("packaging/debian/{script}"))?);
    }

    let mut archive = b"!<arch>\n".to_vec();
    for (name, content) in [
        ("debian-binary", b"2.0\n".to_vec()),
        ("control.tar.gz", packer.gzip(&packer.tar(&control)?)?),
        ("data.tar.gz", packer.gzip(&packer.tar(&data)?)?),
    ] {
        let (time, size) = (packer.time, content.len());
        archive.extend(format!("{name:<16}{time:<12}0     0     100644  {size:<10}`\n").bytes());
        archive.extend(content);
        if size % 2 == 1 {
            archive.push(b'\n');
        }
    }
    Ok(archive)
}

fn fields(kibibytes: usize, architecture: &str) -> String {
    // For dpkg, only a tilde puts a release candidate before its release.
    let version = VERSION.replacen('-', "~", 1);
    format!(
        "Package: moorline
Version: {version}
Architecture: {architecture}
Maintainer: The Moorline contributors
Installed-Size: {kibibytes}
Suggests: ca-certificates, nftables, openssh-client, ruby
Section: admin
Priority: optional
Description: {SUMMARY}
 Moorline applies manifests and verifies the rollout. It also keeps systemd
 units running on hosts, and encrypts the pod network with WireGuard.
 .
 Installing this package starts and enables no service.
"
    )
}
