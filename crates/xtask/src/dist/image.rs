//! The container image, as an archive in the OCI image layout.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::processor::Processor;
use super::tree::{Packer, Tree, sha256};
use super::{SUMMARY, VERSION, output};

const PACKAGES: &str = "busybox ca-certificates nftables";
const AUTHORITIES: &str = "etc/ssl/certs/ca-certificates.crt";
const PUBLIC_AUTHORITIES: &str = "/usr/share/ca-certificates/mozilla";
const MEDIA: &str = "application/vnd.oci.image";

/// What Moorline needs around it, from this machine's Debian packages: `nft` for the mesh, a shell
/// for CI jobs, and the public certificate authorities.
pub(super) fn base() -> Result<Tree> {
    gather().with_context(|| format!("the image needs Debian's packages {PACKAGES}"))
}

pub(super) fn archive(layers: &[Tree], processor: Processor, packer: &Packer) -> Result<Vec<u8>> {
    let mut layout = Tree::default();
    let mut store = |kind: &str, content: Vec<u8>| {
        let (digest, size) = (sha256(&content), content.len());
        let path = format!("blobs/sha256/{digest}");
        layout.file(&path, content);
        let (kind, digest) = (format!("{MEDIA}.{kind}"), format!("sha256:{digest}"));
        (
            json!({"mediaType": kind, "digest": digest, "size": size}),
            path,
        )
    };
    let (mut unpacked, mut packed) = (Vec::new(), Vec::new());
    for layer in layers {
        let tar = packer.tar(&layer.clone().with_folders())?;
        unpacked.push(format!("sha256:{}", sha256(&tar)));
        packed.push(store("layer.v1.tar+gzip", packer.gzip(&tar)?));
    }
    let (layers, layer_paths): (Vec<Value>, Vec<String>) = packed.into_iter().unzip();
    let config = json!({
        "architecture": processor.debian_name(),
        "os": "linux",
        "config": {
            "Entrypoint": ["moorline"],
            "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"],
            "Labels": {
                "org.opencontainers.image.title": "moorline",
                "org.opencontainers.image.description": SUMMARY,
                "org.opencontainers.image.version": VERSION,
            },
        },
        "rootfs": {"type": "layers", "diff_ids": unpacked},
    });
    let (config, config_path) = store("config.v1+json", config.to_string().into());
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": format!("{MEDIA}.manifest.v1+json"),
        "config": config,
        "layers": layers,
    });
    let (mut manifest, _) = store("manifest.v1+json", manifest.to_string().into());
    // The name that `moorline manifests` uses unless it is given another.
    let name = format!("localhost/moorline:{VERSION}");
    manifest["annotations"] =
        json!({"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name});
    let index = json!({"schemaVersion": 2, "manifests": [manifest]});
    layout.file("index.json", index.to_string());
    layout.file("oci-layout", r#"{"imageLayoutVersion":"1.0.0"}"#);
    // What `docker load` reads instead of the index.
    let docker = json!([{"Config": config_path, "RepoTags": [name], "Layers": layer_paths}]);
    layout.file("manifest.json", docker.to_string());
    packer.tar(&layout.with_folders())
}

fn gather() -> Result<Tree> {
    let mut tree = Tree::default();
    let mut packages = BTreeSet::from(["ca-certificates".to_owned()]);
    for program in ["/bin/busybox", "/usr/sbin/nft"] {
        // ldd fails on a program that needs no library.
        let libraries = Command::new("ldd").arg(program).output()?.stdout;
        let libraries = String::from_utf8(libraries)?;
        let libraries = libraries.split_whitespace();
        for path in libraries
            .filter(|word| word.starts_with('/'))
            .chain([program])
        {
            let content = fs::read(path).with_context(|| format!("cannot read {path}"))?;
            tree.program(&path[1..], content);
            packages.insert(owner(path)?);
        }
    }
    for applet in output(Command::new("/bin/busybox").arg("--list"))?.lines() {
        if applet != "busybox" {
            tree.link(&format!("bin/{applet}"), "busybox");
        }
    }
    tree.link("usr/bin/env", "/bin/busybox");
    tree.file(AUTHORITIES, public_authorities()?);
    for package in packages {
        // Where scanners look, in an image without dpkg.
        let status = output(Command::new("dpkg-query").args(["--status", &package]))?;
        let name = package.split(':').next().unwrap_or(&package);
        tree.file(&format!("var/lib/dpkg/status.d/{name}"), status);
        let copyright = format!("usr/share/doc/{name}/copyright");
        tree.file(&copyright, fs::read(Path::new("/").join(&copyright))?);
    }
    for entry in fs::read_dir("/usr/share/common-licenses")? {
        let path = entry?.path();
        tree.file(&path.to_string_lossy()[1..], fs::read(&path)?);
    }
    tree.file("etc/os-release", fs::read("/etc/os-release")?);
    tree.file("etc/passwd", "root:x:0:0::/root:/bin/sh\n");
    tree.file("etc/group", "root:x:0:\n");
    tree.folder("root", 0o700);
    tree.folder("run", 0o755);
    tree.folder("tmp", 0o1777);
    tree.link("var/run", "/run");
    Ok(tree)
}

/// Not this machine's own bundle, to which its owner may have added.
fn public_authorities() -> Result<String> {
    let paths = fs::read_dir(PUBLIC_AUTHORITIES)?.map(|entry| Ok(entry?.path()));
    let paths: BTreeSet<_> = paths.collect::<Result<_>>()?;
    let read = |path| Ok(format!("{}\n", fs::read_to_string(path)?.trim_end()));
    paths.into_iter().map(read).collect()
}

/// dpkg may know a file by its name from before or after the merging of `/usr`.
fn owner(path: &str) -> Result<String> {
    let real = fs::canonicalize(path)?.to_string_lossy().into_owned();
    [real.as_str(), real.trim_start_matches("/usr")]
        .into_iter()
        .find_map(|name| {
            let found = output(Command::new("dpkg-query").args(["--search", name])).ok()?;
            Some(found.lines().last()?.split_once(": ")?.0.to_owned())
        })
        .with_context(|| format!("no package holds {path}"))
}
