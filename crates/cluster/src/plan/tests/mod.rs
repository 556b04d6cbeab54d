//! The planner against a model: named cases, and random files, faults and interruptions.

mod edits;
mod restores;
mod rules;
mod safeguards;
mod site;
mod upkeep;

use proptest::prelude::*;

use self::site::Wish::{Dead, Listed, Omitted, Removed};
use self::site::{ANOTHER_CA, HOSTS, Reach, Site, Wish, file};
use super::{Awaited, Step};
use crate::facts::Traces;

const THREE_AND_ONE: [Wish; 7] = [Listed, Listed, Listed, Omitted, Omitted, Listed, Omitted];

#[derive(Clone, Debug)]
enum Happening {
    Edit(usize, Wish),
    /// So many whole rounds, and then one whose steps get only so far.
    Run(usize, Vec<Reach>),
    Switch(usize),
    Wipe(usize),
    GiveAway(usize),
}

fn run() -> impl Strategy<Value = Happening> {
    let reach = prop::sample::select(&[Reach::Nowhere, Reach::Early, Reach::Late, Reach::End][..]);
    (0..12_usize, prop::collection::vec(reach, 1..4))
        .prop_map(|(rounds, reaches)| Happening::Run(rounds, reaches))
}

fn happening() -> impl Strategy<Value = Happening> {
    let host = || 0..HOSTS.len();
    let wish = prop::sample::select(&[Listed, Listed, Omitted, Removed, Removed, Dead][..]);
    prop_oneof![
        8 => run(),
        5 => (host(), wish).prop_map(|(host, wish)| Happening::Edit(host, wish)),
        3 => host().prop_map(Happening::Switch),
        1 => host().prop_map(Happening::Wipe),
        1 => host().prop_map(Happening::GiveAway),
    ]
}

fn live(site: &mut Site, mut wishes: [Wish; 7], history: &[Happening]) {
    for happening in history {
        match happening {
            Happening::Edit(host, wish) => {
                wishes[*host] = *wish;
                site.spec = file(&wishes).unwrap_or_else(|| site.spec.clone());
            }
            Happening::Run(rounds, reaches) => {
                for number in 0..=*rounds {
                    let Some(round) = site.next().ok().filter(|_| !site.leaves_the_model()) else {
                        break;
                    };
                    site.perform(
                        &round,
                        if number == *rounds {
                            reaches
                        } else {
                            &[Reach::End]
                        },
                    );
                }
            }
            Happening::Switch(host) => {
                if !site.off.remove(HOSTS[*host]) {
                    site.off.insert(HOSTS[*host]);
                }
            }
            Happening::Wipe(host) => site.wipe(HOSTS[*host]),
            Happening::GiveAway(host) => {
                site.wipe(HOSTS[*host]);
                let facts = site.facts(HOSTS[*host]);
                (facts.traces, facts.authority) = (Traces::Node, Some(ANOTHER_CA.to_owned()));
            }
        }
    }
}

fn founded(wishes: [Wish; 7]) -> Site {
    let mut site = Site::new(file(&wishes).unwrap());
    site.finish().unwrap();
    site
}

fn assert_is_as_listed(site: &Site) {
    let cluster = site.truth.cluster.as_ref().unwrap();
    let mut voters: Vec<_> = cluster.etcd.iter().map(|member| &member.name).collect();
    voters.sort();
    assert!(
        voters
            .into_iter()
            .eq(site.spec.control_planes().map(|host| &host.name))
    );
    assert!(
        cluster
            .nodes
            .keys()
            .eq(site.spec.hosts.iter().map(|host| &host.name))
    );
    assert!(!cluster.has_tokens);
    assert_eq!(site.plan(), Ok(Vec::new()));
}

#[track_caller]
fn assert_refused(site: &Site, host: Option<&str>, words: &str) {
    let failures = site.plan().unwrap_err();
    let is_it = |failure: &crate::Failure| {
        failure.host.as_deref() == host && failure.message.contains(words)
    };
    assert!(failures.iter().any(is_it), "{failures:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    /// `Site::perform` holds the rules.
    #[test]
    fn no_history_brings_a_step_that_breaks_a_rule(is_founded: bool, history in prop::collection::vec(happening(), 1..30)) {
        let mut site = if is_founded { founded(THREE_AND_ONE) } else { Site::new(file(&THREE_AND_ONE).unwrap()) };
        live(&mut site, THREE_AND_ONE, &history);
        if let Err(failures) = site.plan() {
            prop_assert!(failures.iter().all(|failure| !failure.message.contains("fault in Moorline")));
        }
    }

    #[test]
    fn a_rerun_finishes_whatever_was_interrupted(
        founding in prop::collection::vec(run(), 0..6),
        replacing in prop::collection::vec(run(), 0..8),
        first in prop::sample::select(&[Removed, Dead][..]),
    ) {
        let mut site = Site::new(file(&THREE_AND_ONE).unwrap());
        live(&mut site, THREE_AND_ONE, &founding);
        site.finish().unwrap();
        assert_is_as_listed(&site);

        let wishes = [first, Listed, Listed, Listed, Omitted, Removed, Listed];
        site.off.extend((first == Dead).then_some("cp1"));
        site.spec = file(&wishes).unwrap();
        live(&mut site, wishes, &replacing);
        site.finish().unwrap();
        assert_is_as_listed(&site);

        let everyone = [Listed, Listed, Listed, Listed, Omitted, Listed, Listed];
        site.off.clear();
        site.spec = file(&everyone).unwrap();
        live(&mut site, everyone, &replacing);
        site.finish().unwrap();
        assert_is_as_listed(&site);
    }
}

#[test]
fn a_removal_that_would_cost_the_quorum_is_refused_before_its_drain() {
    let mut site = founded(THREE_AND_ONE);
    site.off.insert("cp3");
    site.spec = file(&[Listed, Removed, Listed, Omitted, Omitted, Listed, Omitted]).unwrap();
    assert_refused(
        &site,
        Some("cp2"),
        "would cost etcd its quorum: afterwards 1 of 2 voters are healthy; repair cp3",
    );
}

#[test]
fn a_learner_is_no_vote() {
    let mut members = founded(THREE_AND_ONE).truth.cluster.unwrap().etcd;
    members[1].is_learner = true;
    members[2].is_healthy = false;
    assert!(super::quorum::objection_to_removal(&members, &members[2].id).is_some());
}

#[test]
fn unreachable_is_neither_dead_nor_absent() {
    let mut site = founded(THREE_AND_ONE);
    site.off.insert("w1");
    site.spec = file(&[Listed, Listed, Listed, Omitted, Omitted, Removed, Listed]).unwrap();
    assert_refused(&site, Some("w1"), "{name: w1, dead: true}");

    site.off.extend(["cp1", "cp2", "cp3"]);
    site.spec = file(&[Listed, Listed, Listed, Listed, Omitted, Omitted, Omitted]).unwrap();
    assert_refused(&site, Some("cp1"), "cannot be reached");
    site.off.remove("cp1");
    assert_refused(&site, None, "no new one is started");
}

#[test]
fn no_control_plane_joins_while_another_run_joins_one_that_this_file_lacks() {
    let mut site = founded([Listed, Omitted, Omitted, Omitted, Omitted, Omitted, Omitted]);
    about_to_join(&mut site, &[Listed, Listed]);
    site.facts("cp2").is_busy = true;
    site.spec = file(&[Listed, Omitted, Listed]).unwrap();
    assert_eq!(
        site.next(),
        Ok(vec![Step::Await {
            host: "cp2".to_owned(),
            what: Awaited::Kubeadm
        }])
    );
    site.off.insert("cp2");
    assert_refused(&site, Some("cp3"), "cp2 cannot be reached");
}

#[test]
fn a_wiped_host_is_removed_only_as_dead_and_can_then_join_again() {
    let mut site = founded(THREE_AND_ONE);
    site.wipe("cp2");
    assert_refused(&site, Some("cp2"), "wiped");
    site.spec = file(&[Listed, Removed, Listed, Omitted, Omitted, Listed]).unwrap();
    assert_refused(&site, Some("cp2"), "wiped");
    for wish in [Dead, Listed] {
        site.spec = file(&[Listed, wish, Listed, Omitted, Omitted, Listed]).unwrap();
        site.finish().unwrap();
        assert_is_as_listed(&site);
    }
}

#[test]
fn a_mesh_address_does_not_follow_the_order_of_the_file() {
    let mut site = founded([Omitted, Listed, Omitted, Omitted, Omitted, Omitted, Omitted]);
    site.spec = file(&[Listed, Listed]).unwrap();
    site.finish().unwrap();
    let record = site.truth.cluster.unwrap().record.unwrap();
    assert_eq!(
        Vec::from_iter(record.mesh_addresses().into_values()),
        ["cp2", "cp1"]
    );
}

#[test]
fn a_control_plane_joins_only_on_the_port_of_the_others() {
    let mut site = founded([Listed, Omitted, Omitted, Omitted, Omitted, Omitted, Omitted]);
    site.spec = file(&[Listed, Listed]).unwrap();
    site.spec.api_port = 7442;
    assert_refused(&site, Some("cp2"), "set apiBindPort: 6442");
}

#[test]
fn a_failed_init_that_was_finished_by_hand_and_used_is_never_reset() {
    let mut site = Site::new(file(&[Listed]).unwrap());
    while !matches!(site.next().unwrap()[0], Step::Init { .. }) {
        site.perform(&site.next().unwrap(), &[Reach::End]);
    }
    site.perform(&site.next().unwrap(), &[Reach::Late]);
    site.truth.cluster = Err("not ready".to_owned());
    assert!(matches!(site.next().unwrap()[0], Step::Undo { .. }));
    site.facts("cp1").has_had_api_server = true;
    assert_refused(&site, Some("cp1"), "whether it is in use");
    site.facts("cp1").has_run_users_pods = true;
    assert_refused(&site, None, "no new one is started");

    // The reset that it advises leaves the pods' logs.
    let facts = site.facts("cp1");
    (facts.traces, facts.authority) = (Traces::None, None);
    assert!(matches!(site.next().unwrap()[0], Step::Undo { .. }));
}

#[test]
fn a_host_whose_containers_cannot_be_stopped_is_not_removed() {
    let mut site = founded(THREE_AND_ONE);
    site.spec = file(&[Listed, Listed, Listed, Omitted, Omitted, Removed]).unwrap();
    site.facts("w1").has_runtime = false;
    assert_refused(&site, Some("w1"), "container runtime");
}

/// Takes the steps before the first join.
fn about_to_join(site: &mut Site, wishes: &[Wish]) -> Vec<Step> {
    site.spec = file(wishes).unwrap();
    loop {
        match site.next().unwrap() {
            round if matches!(round[0], Step::Join { .. }) => return round,
            round => site.perform(&round, &[Reach::End]),
        }
    }
}

#[test]
fn a_control_plane_joins_only_while_every_api_server_is_ready() {
    let mut site = founded([Listed, Listed, Omitted, Omitted, Omitted, Omitted, Omitted]);
    about_to_join(&mut site, &[Listed, Listed, Listed]);
    let mut world = site.observe();
    world.cluster.as_mut().unwrap().ready_api_servers.pop_last();
    let refusal = super::next(&site.spec, &site::build(), &world).unwrap_err();
    assert!(
        refusal[0]
            .message
            .contains("the API server of cp2 is not ready"),
        "{refusal:?}"
    );
}

#[test]
fn workers_join_together() {
    let mut site = founded([Listed, Omitted, Omitted, Omitted, Omitted, Omitted, Omitted]);
    let round = about_to_join(
        &mut site,
        &[Listed, Omitted, Omitted, Omitted, Omitted, Listed, Listed],
    );
    assert!(
        matches!(round[..], [Step::Join { .. }, Step::Join { .. }]),
        "{round:?}"
    );
}

#[test]
fn a_survivor_that_missed_a_removal_is_told_once_it_is_back() {
    let mut site = founded(THREE_AND_ONE);
    site.off.insert("w1");
    site.spec = file(&[Listed, Listed, Removed, Omitted, Omitted, Listed]).unwrap();
    site.finish().unwrap();
    assert_eq!(site.truth.cluster.as_ref().unwrap().etcd.len(), 2);
    site.off.clear();
    let round = site.next().unwrap();
    assert!(
        matches!(&round[..], [Step::Configure { host, .. }] if host == "w1"),
        "{round:?}"
    );
}

/// Gives the host a certificate that has just ended.
fn expire(facts: &mut crate::facts::Facts, file: &str) {
    facts.certificates.push(crate::certificates::Term {
        file: file.to_owned(),
        start: facts.time,
        end: facts.time,
    });
}
