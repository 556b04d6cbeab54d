//! What a restore refuses, and what it keeps of the time since its backup.

use moorline_json::{Value, json};

use super::site::Wish::{Dead, Listed, Omitted};
use super::site::{self, ANOTHER_CA, Site, file};
use super::{THREE_AND_ONE, expire, founded};
use crate::backup::Contents;
use crate::plan::Restoration;

fn backed_up() -> (Site, Contents) {
    let site = founded(THREE_AND_ONE);
    let cluster = site.truth.cluster.clone().unwrap();
    let record = cluster.record.clone().unwrap();
    (
        site,
        Contents {
            taken: "noon".to_owned(),
            record,
            cluster,
            keys: Vec::new(),
            encryption: None,
        },
    )
}

fn with<T>(
    site: &Site,
    backup: &Contents,
    meshes: &[Value],
    ask: impl FnOnce(Restoration<'_>) -> T,
) -> T {
    ask(Restoration {
        spec: &site.spec,
        build: &site::build(),
        world: &site.observe(),
        backup,
        meshes,
    })
}

#[test]
fn a_living_cluster_another_clusters_backup_and_an_unfenced_control_plane_are_refused() {
    let (mut site, backup) = backed_up();
    let refusal = |site: &Site, backup: &Contents, serving: &[String]| {
        with(site, backup, &[], |it| it.check(serving)).unwrap_err()[0].to_string()
    };
    assert_eq!(with(&site, &backup, &[], |it| it.check(&[])), Ok(()));
    assert!(refusal(&site, &backup, &["cp2".to_owned()]).contains("the cluster is alive"));

    let mut other = backup.clone();
    ANOTHER_CA.clone_into(&mut other.cluster.authority.digest);
    assert!(refusal(&site, &other, &[]).contains("the backup is not of its cluster"));
    "shop".clone_into(&mut other.record.name);
    assert!(refusal(&site, &other, &[]).contains("the backup is of the cluster shop"));

    let api_server = |site: &mut Site, image: &str| {
        site.facts("cp2")
            .images
            .insert("kube-apiserver".to_owned(), image.to_owned())
    };
    api_server(&mut site, "kube-apiserver:v1.35.0");
    assert!(refusal(&site, &backup, &[]).contains("come back with v1.35.0"));
    api_server(&mut site, "kube-apiserver:v1.34.3");

    let facts = site.facts("cp2");
    facts.has_authority_key = true;
    expire(facts, crate::names::KUBELET_CERTIFICATE);
    assert!(refusal(&site, &backup, &[]).contains("its certificates have expired"));
    site.facts("cp2").certificates.clear();

    site.off.insert("cp3");
    assert!(refusal(&site, &backup, &[]).contains("{name: cp3, dead: true}"));
    site.spec = file(&[Listed, Listed, Omitted, Omitted, Omitted, Listed]).unwrap();
    assert!(refusal(&site, &backup, &[]).contains("{name: cp3, dead: true}"));
}

#[test]
fn a_key_that_was_banned_after_the_backup_stays_banned() {
    let (mut site, backup) = backed_up();
    let key = |name: &str| backup.record.members[name].mesh_key.clone().unwrap();
    site.spec = file(&[Listed, Listed, Dead]).unwrap();
    let mesh = json!({"remove": [{"name": "w1", "publicKey": key("w1")}, {"name": "cp2", "publicKey": key("cp2")}]});
    let record = with(&site, &backup, &[mesh], |it| it.record()).unwrap();
    assert_eq!(Vec::from_iter(record.members.keys()), ["cp1", "cp2"]);
    assert_eq!(
        ["cp2", "cp3", "w1"].map(|name| record.bans(&key(name))),
        [false, true, true]
    );
}
