//! `cargo xtask dist`: the files of a release. `docs/guides/installing.md` describes them.

mod deb;
mod image;
mod manual;
mod notices;
mod processor;
mod tree;

use std::env::{self, consts::ARCH};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use self::processor::Processor;
use self::tree::{Packer, Tree};
use crate::cargo;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SUMMARY: &str = "deploys to Kubernetes and proves that it worked, or says why not";

#[derive(Args)]
pub(crate) struct Arguments {
    #[arg(long, default_value = "release")]
    profile: Profile,
    /// The processors to build for. Only this machine's own gets an image
    #[arg(long, value_delimiter = ',', default_value = ARCH)]
    arch: Vec<Processor>,
    /// Where to write [default: dist/]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Profile {
    Release,
    /// Unoptimised, from the libraries that the tests were built with
    Dev,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    ensure!(
        cfg!(all(target_os = "linux", target_env = "gnu")),
        "build a release on Debian or Ubuntu"
    );
    // First, since a missing package should not wait for a build.
    let has_image = arguments.arch.iter().any(|it| it.is_ours());
    let base = has_image.then(image::base).transpose()?;
    for processor in &arguments.arch {
        processor.prepare()?;
    }
    let packer = Packer {
        time: source_time()?,
        level: match arguments.profile {
            Profile::Release => "-9",
            Profile::Dev => "-1",
        },
    };
    let mut files = Vec::new();
    for &processor in &arguments.arch {
        let program = build(arguments.profile, Some(processor))?;
        let base = base.as_ref().filter(|_| processor.is_ours());
        files.extend(pack(&program, processor, base, &packer)?);
    }

    let default = cargo::workspace().join("dist");
    let folder = arguments.folder.as_ref().unwrap_or(&default);
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let mut sums = String::new();
    for (name, content) in files {
        sums.push_str(&format!("{}  {name}\n", tree::sha256(&content)));
        fs::write(folder.join(&name), content)?;
        println!("{}", folder.join(name).display());
    }
    Ok(fs::write(folder.join("SHA256SUMS"), sums)?)
}

/// Each file's name and content. `base` is the first layer of the image, if there is to be one.
fn pack(
    program: &Path,
    processor: Processor,
    base: Option<&Tree>,
    packer: &Packer,
) -> Result<Vec<(String, Vec<u8>)>> {
    let mut core = Tree::default();
    core.program("bin/moorline", fs::read(program)?);
    for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
        core.file(&format!("share/doc/moorline/{licence}"), source(licence)?);
    }
    core.file(
        "share/doc/moorline/THIRD-PARTY",
        notices::collect(processor)?,
    );
    let mut whole = core.clone();
    add_documents(&mut whole)?;
    let moorline = || processor.command(program);
    for (name, page) in manual::pages(moorline)? {
        let page = packer.gzip(page.as_bytes())?;
        whole.file(&format!("share/man/man1/{name}.1.gz"), page);
    }

    let name = format!("moorline-{VERSION}-linux-{}", processor.name());
    let tarball = for_prefix(&whole, moorline, "/usr/local", "site-functions")?.under(&name);
    let package = for_prefix(&whole, moorline, "/usr", "vendor-completions")?.under("usr");
    let mut files = vec![
        (
            format!("{name}.tar.gz"),
            packer.gzip(&packer.tar(&tarball)?)?,
        ),
        (
            deb::file_name(processor),
            deb::archive(package, processor, packer)?,
        ),
    ];
    if let Some(base) = base {
        let image = image::archive(&[base.clone(), core.under("usr")], processor, packer)?;
        files.push((format!("{name}.oci.tar"), image));
    }
    Ok(files)
}

/// The program as a release has it.
pub(crate) fn release_program() -> Result<PathBuf> {
    build(Profile::Release, None)
}

fn build(profile: Profile, processor: Option<Processor>) -> Result<PathBuf> {
    let foreign = processor.filter(|it| !it.is_ours());
    let mut build = cargo::command();
    build
        .args(["build", "--locked", "--bin", "moorline"])
        .args(match profile {
            Profile::Release => &["--package", "moorline", "--profile", "dist"][..],
            Profile::Dev if foreign.is_some() => &["--package", "moorline"],
            // Any narrower choice would give the libraries other features, and build them again.
            Profile::Dev => &["--workspace", "--test", "install"],
        })
        .env("MOORLINE_STATIC", "1")
        .env(
            "RUSTC_WRAPPER",
            cargo::workspace().join("packaging/link-statically"),
        );
    if let Some(processor) = foreign {
        processor.aim(&mut build);
    }
    let [program] = cargo::executables(&mut build, ["moorline"])?;
    Ok(program)
}

/// Adds what depends on where the files are installed.
fn for_prefix(
    whole: &Tree,
    moorline: impl Fn() -> Command,
    prefix: &str,
    zsh_folder: &str,
) -> Result<Tree> {
    let mut tree = whole.clone();
    for (shell, path) in [
        ("bash", "bash-completion/completions/moorline".to_owned()),
        ("fish", "fish/vendor_completions.d/moorline.fish".to_owned()),
        ("zsh", format!("zsh/{zsh_folder}/_moorline")),
    ] {
        let script = output(moorline().args(["completions", shell]))?;
        tree.file(&format!("share/{path}"), script);
    }
    for job in ["agent", "heal", "mesh"] {
        let name = format!("moorline-{job}.service");
        let unit = String::from_utf8(source(&format!("packaging/systemd/{name}"))?)?;
        let unit = unit.replace("=/usr/bin/", &format!("={prefix}/bin/"));
        tree.file(&format!("lib/systemd/system/{name}"), unit);
    }
    Ok(tree)
}

fn add_documents(tree: &mut Tree) -> Result<()> {
    tree.file("share/doc/moorline/README.md", source("README.md")?);
    add_folder(tree, "docs")?;
    add_folder(tree, "schemas")
}

fn add_folder(tree: &mut Tree, folder: &str) -> Result<()> {
    for entry in fs::read_dir(cargo::workspace().join(folder))? {
        let entry = entry?;
        let path = format!("{folder}/{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            add_folder(tree, &path)?;
        } else {
            tree.file(&format!("share/doc/moorline/{path}"), source(&path)?);
        }
    }
    Ok(())
}

/// The time of every file, so that packing one commit twice gives the same bytes.
fn source_time() -> Result<u64> {
    let mut git = Command::new("git");
    git.args(["log", "-1", "--format=%ct"])
        .current_dir(cargo::workspace());
    env::var("SOURCE_DATE_EPOCH")
        .or_else(|_| output(&mut git))
        .and_then(|text| Ok(text.trim().parse()?))
        .context("build in a git checkout, or set SOURCE_DATE_EPOCH to a number of seconds")
}

fn source(path: &str) -> Result<Vec<u8>> {
    fs::read(cargo::workspace().join(path)).with_context(|| format!("cannot read {path}"))
}

/// The standard output of a command that must succeed.
fn output(command: &mut Command) -> Result<String> {
    let output = command
        .env_remove("MOORLINE_PROFILE")
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {complaint}");
    Ok(String::from_utf8(output.stdout)?)
}
