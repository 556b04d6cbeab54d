//! `cargo xtask test`, and what other tasks that run tests share with it.

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};
use moorline_testbed::{programs, tiers};

use crate::cargo;

/// Tests mostly wait, so more run at once than a small machine has processors.
const THREADS: &str = "6";
/// These run apart from the others, since etcd and kubeadm give up on a machine that is too busy.
/// Tests start in name order, and the longest should be among the first.
const KUBEADM_TESTS: [&str; 4] = [
    "cluster::lifetime::",
    "cluster::platform::",
    "cluster::recovery::",
    "cluster::adoption::",
];
const KUBEADM_THREADS: &str = "2";

/// Something of the host's that some tests need.
struct Need {
    /// Its name in `MOORLINE_SKIP`.
    tier: &'static str,
    debian_package: &'static str,
    /// A command that succeeds if it is there.
    check: (&'static str, &'static [&'static str]),
}

const NEEDS: &[Need] = &[
    Need {
        tier: "dist",
        debian_package: "busybox",
        check: ("/bin/busybox", &["true"]),
    },
    Need {
        tier: "dist",
        debian_package: "ca-certificates",
        check: ("test", &["-d", "/usr/share/ca-certificates/mozilla"]),
    },
    Need {
        tier: "dist",
        debian_package: "nftables",
        check: ("/usr/sbin/nft", &["--version"]),
    },
    Need {
        tier: "dist",
        debian_package: "groff-base",
        check: ("groff", &["--version"]),
    },
    Need {
        tier: "dist",
        debian_package: "zsh",
        check: ("zsh", &["--version"]),
    },
    Need {
        tier: "dist",
        debian_package: "fish",
        check: ("fish", &["--version"]),
    },
    Need {
        tier: "kubelet",
        debian_package: "iproute2",
        check: ("sh", &["-c", "PATH=$PATH:/usr/sbin:/sbin ip -V"]),
    },
    Need {
        tier: "hosts",
        debian_package: "openssh-client",
        check: ("ssh", &["-V"]),
    },
    Need {
        tier: "qemu",
        debian_package: "qemu-system-x86",
        check: ("qemu-system-x86_64", &["--version"]),
    },
    Need {
        tier: "ruby",
        debian_package: "ruby",
        check: ("ruby", &["--version"]),
    },
    Need {
        tier: "nacl",
        debian_package: "python3-nacl",
        check: ("/usr/bin/python3", &["-c", "import nacl.public"]),
    },
    Need {
        tier: "tmux",
        debian_package: "tmux",
        check: ("tmux", &["-V"]),
    },
    Need {
        tier: "action",
        debian_package: "curl",
        check: ("curl", &["--version"]),
    },
    Need {
        tier: "action",
        debian_package: "jq",
        check: ("jq", &["--version"]),
    },
];

pub(crate) fn run(filter: &[String]) -> Result<()> {
    let (skipped, notices) = provide_all_but(&[])?;
    programs::kubernetes()?;

    let test = |targets: &[&str], threads| {
        let mut test = cargo::command();
        test.args(["test", "--locked", "--workspace", "--no-fail-fast"])
            // A line for each test would bury a failure's details in a log that is cut.
            .args(tiers::is_ci().then_some("--quiet"))
            .args(targets)
            .arg("--")
            .args(filter)
            .env("MOORLINE_SKIP", skipped.join(","));
        with_threads(&mut test, threads);
        test
    };
    let mut passed = test(&[], THREADS)
        .args(skipping(KUBEADM_TESTS))
        .status()?
        .success();
    let on_kubeadm = || test(&["--test", "cli"], KUBEADM_THREADS);
    let listed = on_kubeadm().arg("--list").output()?;
    let listed = String::from_utf8_lossy(&listed.stdout);
    let (left, done): (Vec<_>, Vec<_>) = listed
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
        .partition(|name| KUBEADM_TESTS.iter().any(|part| name.contains(part)));
    ensure!(
        !left.is_empty() || !filter.is_empty() || cfg!(not(target_os = "linux")),
        "found no test in {KUBEADM_TESTS:?}"
    );
    if !left.is_empty() {
        passed &= on_kubeadm().args(skipping(done)).status()?.success();
    }
    print!("{notices}");
    ensure!(passed, "tests failed");
    if skipped.is_empty() {
        println!("No tier was skipped");
    }
    Ok(())
}

/// Installs what the other tiers need. Gives those that cannot run here, and a line for each.
pub(crate) fn provide_all_but(unwanted: &[&str]) -> Result<(Vec<&'static str>, String)> {
    println!("Installing what the tests need");
    let (mut skipped, mut notices) = (Vec::new(), String::new());
    for need in NEEDS.iter().filter(|need| !unwanted.contains(&need.tier)) {
        if let Err(cause) = need.provide() {
            skipped.push(need.tier);
            notices.push_str(&format!("Skipped the {} tier: {cause:#}\n", need.tier));
        }
    }
    ensure!(
        skipped.is_empty() || !tiers::is_ci(),
        "CI may not skip a tier\n{notices}"
    );
    Ok((skipped, notices))
}

/// Runs the tests of the binary. Further arguments go to their harness.
pub(crate) fn of_the_binary() -> Command {
    let mut test = cargo::command();
    test.args(["test", "--locked", "--workspace", "--test", "cli", "--"]);
    with_threads(&mut test, THREADS);
    test
}

/// The tests of the binary that match.
pub(crate) fn names(filter: &[String]) -> Result<Vec<String>> {
    let mut list = of_the_binary();
    list.arg("--list").args(filter).stderr(std::io::stderr());
    let listed = list.output()?;
    ensure!(listed.status.success(), "the tests cannot be built");
    let listed = String::from_utf8(listed.stdout)?;
    let names = listed.lines().filter_map(|it| it.strip_suffix(": test"));
    Ok(names.map(str::to_owned).collect())
}

fn skipping<'a>(names: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    names.into_iter().flat_map(|name| ["--skip", name])
}

fn with_threads<'a>(test: &'a mut Command, threads: &str) -> &'a mut Command {
    test.env(
        "RUST_TEST_THREADS",
        env::var_os("RUST_TEST_THREADS").unwrap_or_else(|| threads.into()),
    )
}

impl Need {
    /// Installs it if need be, or says why its tier must be skipped.
    fn provide(&self) -> Result<()> {
        let unwanted = env::var("MOORLINE_SKIP").unwrap_or_default();
        ensure!(
            !unwanted.split(',').any(|tier| tier == self.tier),
            "MOORLINE_SKIP lists it"
        );
        if self.tier == "kubelet" {
            tiers::install_kubelet()?;
        }
        if self.tier == "hosts" {
            tiers::install_hosts()?;
        }
        if self.tier == "qemu" {
            tiers::install_qemu()?;
        }
        let package = self.debian_package;
        if !self.is_present() && tiers::is_linux_root() {
            println!("Installing {package} with apt-get");
            programs::apt_get(
                cargo::workspace(),
                &["install", "--no-install-recommends", package],
            )?;
        }
        ensure!(self.is_present(), "install {package}");
        Ok(())
    }

    fn is_present(&self) -> bool {
        let (program, arguments) = self.check;
        Command::new(program)
            .args(arguments)
            .output()
            .is_ok_and(|output| output.status.success())
    }
}
