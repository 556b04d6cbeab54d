//! The tarball, with its manual pages and completions, and the checksums.

use std::fs;
use std::path::Path;
use std::process::Command;

use moorline_testbed::{Credentials, tiers};
use tempfile::TempDir;

use crate::{artefact, run};

fn unpacked() -> Option<TempDir> {
    let (tarball, prefix) = (artefact(".tar.gz")?, TempDir::new().unwrap());
    run(Command::new("tar")
        .args(["--strip-components=1", "-xzf"])
        .arg(tarball)
        .current_dir(&prefix));
    Some(prefix)
}

#[test]
fn the_checksums_cover_every_file() {
    let Some(sums) = artefact("SHA256SUMS") else {
        return;
    };
    let checked = run(Command::new("sha256sum")
        .args(["--check", "--strict", "SHA256SUMS"])
        .current_dir(sums.parent().unwrap()));
    for ending in [".deb: OK", ".oci.tar: OK", ".tar.gz: OK"] {
        assert!(checked.contains(ending), "{checked}");
    }
}

#[test]
fn the_program_deploys_from_a_root_with_no_c_library() {
    let Some(root) = unpacked().filter(|_| !tiers::skipped("hosts")) else {
        return;
    };
    let cluster = moorline_testbed::shared();
    let namespace = cluster.namespace("bare");
    let server = cluster.server_url().replace("127.0.0.1", "localhost");
    let credentials = Credentials::Token(cluster.admin_token().to_owned());
    let kubeconfig = cluster.kubeconfig_json(&server, &credentials).to_string();
    fs::create_dir(root.path().join("etc")).unwrap();
    for (path, text) in [
        ("kubeconfig", kubeconfig.as_str()),
        ("etc/hosts", "127.0.0.1 localhost\n"),
        // The name is found only if the program does not try to load this module.
        (
            "etc/nsswitch.conf",
            "hosts: absent [UNAVAIL=return] files\n",
        ),
        (
            "a.yaml.erb",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {sum: '<%= 1 + 2 %>'}}",
        ),
    ] {
        fs::write(root.path().join(path), text).unwrap();
    }
    run(Command::new("/usr/sbin/chroot")
        .arg(root.path())
        .args(["/bin/moorline", "deploy", namespace.name()])
        .args(["--render", "-f", "a.yaml.erb"])
        .env_clear()
        .env("KUBECONFIG", "/kubeconfig"));
    let deployed = cluster.get(&namespace.path("v1", "configmaps/a"));
    assert_eq!(deployed.unwrap()["data"]["sum"], "3");
}

#[test]
fn each_manual_page_formats_cleanly_and_has_every_word_of_the_help() {
    let Some(prefix) = unpacked() else { return };
    for command in ["", "deploy", "plan", "ejson", "ejson keygen", "manifests"] {
        let words = Vec::from_iter(command.split_whitespace());
        let name = [&["moorline"], &words[..]].concat().join("-");
        let page = shell(
            "sh",
            prefix.path(),
            &format!("zcat share/man/man1/{name}.1.gz | groff -man -Tascii -P-cbou"),
        );
        let help = shell(
            "sh",
            prefix.path(),
            &format!("bin/moorline {command} --help"),
        );
        let is_heading = |line: &&str| line.ends_with(':') && !line.starts_with(' ');
        let lines = help.lines().filter(|line| !is_heading(line));
        for word in lines.flat_map(str::split_whitespace) {
            assert!(word == "Usage:" || page.contains(word), "{word}\n{page}");
        }
        assert!(page.contains("\nEXAMPLE\n"), "{page}");
    }
    let all = "for page in share/man/man1/*; do zcat $page | groff -man -Tutf8 -ww -z; done";
    assert_eq!(shell("sh", prefix.path(), all), "");
}

#[test]
fn each_shell_takes_its_completions() {
    let Some(prefix) = unpacked() else { return };
    let bash = "source share/bash-completion/completions/moorline
        COMP_WORDS=(moorline deploy --prune-w) COMP_CWORD=2
        _moorline moorline --prune-w deploy; echo \"${COMPREPLY[@]}\"";
    assert_eq!(shell("bash", prefix.path(), bash), "--prune-when\n");
    let fish = "source share/fish/vendor_completions.d/moorline.fish
        complete --do-complete 'moorline deploy --prune-w'";
    let offered = shell("fish", prefix.path(), fish);
    assert!(offered.starts_with("--prune-when\t"), "{offered}");
    // zsh completes only on a terminal.
    let zsh = "zmodload zsh/zpty; zpty inner zsh -f
        zpty -w inner 'fpath=($PWD/share/zsh/site-functions $fpath); autoload compinit; compinit -uD'
        zpty -w inner $'moorline deploy --prune-w\\t\\C-aprint -r TYPED:\\C-e'
        zpty -w inner exit
        zpty -r inner";
    let screen = shell("zsh", prefix.path(), zsh);
    assert!(
        screen.contains("TYPED:moorline deploy --prune-when"),
        "{screen}"
    );
}

#[test]
fn the_terms_of_what_is_linked_in_come_along() {
    let Some(prefix) = unpacked() else { return };
    let read = |name| fs::read_to_string(prefix.path().join("share/doc/moorline").join(name));
    assert!(read("LICENSE-MIT").is_ok() && read("LICENSE-APACHE").is_ok());
    let terms = read("THIRD-PARTY").unwrap();
    for part in [
        "\nglibc 2.",
        "LESSER GENERAL PUBLIC",
        "\nring 0.",
        "BoringSSL",
    ] {
        assert!(terms.contains(part), "{part}");
    }
    assert!(!terms.contains("\nrcgen "), "only the tests use rcgen");
}

#[track_caller]
fn shell(program: &str, prefix: &Path, script: &str) -> String {
    run(Command::new("timeout")
        .args(["4m", program, "-c", script])
        .env_clear()
        .env("PATH", format!("{}/bin:/usr/bin:/bin", prefix.display()))
        .env("HOME", prefix)
        .current_dir(prefix))
}
