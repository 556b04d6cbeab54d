//! What a plan refuses, asks about, or does only a few hosts at a time.

use moorline_json::json;

use super::site::Wish::{Listed, Omitted, Removed};
use super::site::{self, Reach, Site, file};
use super::{THREE_AND_ONE, assert_refused, founded};
use crate::names::DNS_PODS;
use crate::plan::{Step, notices};
use crate::world::Addon;

/// The hosts of each round that has such steps, until all is done.
pub(super) fn rounds(site: &mut Site, is_wanted: fn(&Step) -> bool) -> Vec<String> {
    let mut rounds = Vec::new();
    loop {
        let round = site.next().unwrap();
        if round.is_empty() {
            return rounds;
        }
        let hosts = Vec::from_iter(
            round
                .iter()
                .filter(|step| is_wanted(step))
                .filter_map(Step::host),
        );
        rounds.extend((!hosts.is_empty()).then(|| hosts.join(" ")));
        site.perform(&round, &[Reach::End]);
    }
}

#[test]
fn a_newer_program_is_never_replaced_and_an_older_one_is_restarted_in_waves() {
    let mut site = founded(THREE_AND_ONE);
    for host in ["cp1", "cp2", "cp3", "w1"] {
        let facts = site.facts(host);
        (facts.program, facts.program_version) =
            (Some("another".to_owned()), Some("0.9.0".to_owned()));
        facts
            .files
            .retain(|path, _| !path.starts_with(crate::names::STAMPS));
    }
    site.facts("cp2").program_version = Some("0.11.0-rc.1".to_owned());
    assert_refused(&site, Some("cp2"), "newer than this 0.10.0");
    site.facts("cp2").program_version = Some("0.10.0-rc.1".to_owned());
    assert_eq!(
        rounds(&mut site, |step| matches!(step, Step::Configure { .. })),
        ["w1", "cp1", "cp2", "cp3"]
    );
}

#[test]
fn what_refuses_a_newcomer_is_only_said_of_a_member() {
    let mut site = founded(THREE_AND_ONE);
    for host in ["cp2", "w1", "w2"] {
        site.facts(host).machine_id = "same".to_owned();
        site.facts(host)
            .boot_swap
            .insert("/swap in /etc/fstab".to_owned());
    }
    assert_eq!(site.plan(), Ok(Vec::new()));
    let said = notices(&site.spec, &site.observe()).join("\n");
    assert!(
        said.contains("w1: it has the machine ID of cp2") && said.contains("w1: its next boot"),
        "{said}"
    );
    assert!(!said.contains("odd number"));

    site.spec = file(&[Listed, Listed, Listed, Listed, Omitted, Listed, Listed]).unwrap();
    assert_refused(&site, Some("w2"), "machine ID of cp2");
    assert_refused(&site, Some("w2"), "/swap in /etc/fstab");
    assert!(notices(&site.spec, &site.observe())[0].contains("odd number"));
}

#[test]
fn labels_that_move_units_are_named_asked_about_and_set_one_host_at_a_time() {
    let mut site = founded(THREE_AND_ONE);
    let label = |site: &mut Site, zone: &str| {
        for host in &mut site.spec.hosts {
            host.labels = [("zone".to_owned(), zone.to_owned())].into();
        }
    };
    label(&mut site, "east");
    assert_eq!(site.next().unwrap().len(), 4);
    site.finish().unwrap();
    let unit = json!({"spec": {"unit": "shipper.service", "text": "", "nodeSelector": {"zone": ["east"]}}});
    let units = &mut site.truth.cluster.as_mut().unwrap().host_units;
    units.insert(
        "shipper".to_owned(),
        moorline_hostunit::Spec::of(&unit).unwrap(),
    );
    label(&mut site, "west");
    let first = site.next().unwrap().remove(0);
    assert_eq!(
        first.to_string(),
        "set its labels; this stops shipper.service"
    );
    assert_eq!(first.questions()[0].what, "stop shipper.service on w1");
    assert_eq!(
        rounds(&mut site, |step| matches!(step, Step::Label { .. })),
        ["w1", "cp1", "cp2", "cp3"]
    );
}

#[test]
fn local_data_is_a_question_of_its_own() {
    let mut site = founded(THREE_AND_ONE);
    let nodes = &mut site.truth.cluster.as_mut().unwrap().nodes;
    nodes
        .get_mut("w1")
        .unwrap()
        .local_data
        .insert("shop/db (emptyDir cache)".to_owned());
    site.spec = file(&[Listed, Listed, Listed, Omitted, Omitted, Removed]).unwrap();
    let questions = site.next().unwrap()[0].questions();
    assert_eq!(
        Vec::from_iter(questions.iter().map(|question| question.loses_data)),
        [false, true]
    );
}

#[test]
fn the_mesh_stays_under_a_control_plane_that_is_on_it() {
    let mut site = founded(THREE_AND_ONE);
    site.spec.settings.mesh_network = None;
    assert_refused(&site, Some("cp1"), "are on the mesh");
}

#[test]
fn crowded_dns_pods_are_spread_once_for_each_set_of_nodes() {
    let site = founded(THREE_AND_ONE);
    let plan = |nodes: [&str; 2], mark: &str| {
        let mut world = site.observe();
        let pod = |node: &str| Addon {
            app: DNS_PODS.to_owned(),
            node: node.to_owned(),
            is_ready: true,
            spread_for: mark.to_owned(),
            ..Addon::default()
        };
        world.cluster.as_mut().unwrap().addons = nodes.map(pod).into();
        crate::plan::next(&site.spec, &site::build(), &world).unwrap()
    };
    let [Step::SpreadDns { nodes, .. }] = &plan(["cp1", "cp1"], "other nodes")[..] else {
        panic!("they were not spread");
    };
    assert_eq!(
        [plan(["cp1", "cp1"], nodes), plan(["cp1", "w1"], "")],
        [[], []]
    );
}
