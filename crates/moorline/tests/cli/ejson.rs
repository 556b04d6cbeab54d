//! `ejson keygen`, `encrypt` and `decrypt`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Launch, Project};

fn mode(project: &Project, name: &str) -> u32 {
    fs::metadata(project.path(name))
        .unwrap()
        .permissions()
        .mode()
        & 0o777
}

#[test]
fn a_file_is_encrypted_in_place_and_decrypted_to_stdout() {
    let project = Project::offline();
    let public = project
        .moorline("ejson keygen -w --keydir keys")
        .run()
        .exits(0)
        .stdout
        .trim()
        .to_owned();
    assert_eq!(mode(&project, &format!("keys/{public}")) & 0o077, 0);
    let plain = format!(
        "{{\n  \"_public_key\": \"{public}\",\n  \"_note\": \"open\", \"a\": \"hunter2\"\n}}\n"
    );
    project.write("real.ejson", &plain);
    fs::set_permissions(
        project.path("real.ejson"),
        fs::Permissions::from_mode(0o640),
    )
    .unwrap();
    std::os::unix::fs::symlink("real.ejson", project.path("link.ejson")).unwrap();

    project
        .moorline("ejson encrypt link.ejson")
        .run()
        .exits(0)
        .omits(&["hunter2"]);
    let encrypted = project.read("real.ejson");
    assert!(encrypted.contains("\"open\", \"a\": \"EJ[1:") && !encrypted.contains("hunter2"));
    assert_eq!(mode(&project, "real.ejson"), 0o640);
    project.moorline("ejson encrypt real.ejson").run().exits(0);
    assert_eq!(project.read("real.ejson"), encrypted);

    let run = project
        .moorline("ejson decrypt link.ejson")
        .env("EJSON_KEYDIR", "keys")
        .run();
    assert_eq!(run.exits(0).stdout, plain);
}

#[test]
fn the_private_key_may_come_from_stdin_and_is_never_echoed() {
    let project = Project::offline();
    let [pair, other] = [(); 2].map(|()| {
        project
            .moorline("ejson keygen")
            .run()
            .exits(0)
            .stdout
            .clone()
    });
    let ["Public Key:", public, "Private Key:", private] = pair.lines().collect::<Vec<_>>()[..]
    else {
        panic!("{pair}");
    };
    project.write(
        "s.ejson",
        format!(r#"{{"_public_key": "{public}", "a": "hunter2"}}"#),
    );
    project.moorline("ejson encrypt s.ejson").run().exits(0);
    let decrypt = |key| {
        project
            .moorline("ejson decrypt s.ejson --key-from-stdin")
            .input(key)
            .run()
    };
    decrypt(private).exits(0).prints(&["hunter2"]);
    let wrong = other.lines().last().unwrap();
    decrypt(wrong)
        .exits(1)
        .says(&["does not belong"])
        .omits(&[wrong]);
    project
        .moorline("ejson decrypt s.ejson -k keys")
        .run()
        .exits(1)
        .says(&["keys/", public]);
}

#[test]
fn a_bad_file_is_named_and_left_as_it_was() {
    let project = Project::offline();
    let bad = "{\n\"_public_key\": \"short\",\n\"a\": \"hunter2\"}";
    project.write("bad.ejson", bad);
    let run = project.moorline("ejson encrypt bad.ejson none.ejson").run();
    run.exits(1)
        .says(&["bad.ejson:2", "_public_key", "none.ejson: cannot be read"])
        .omits(&["hunter2"]);
    assert_eq!(project.read("bad.ejson"), bad);
}
