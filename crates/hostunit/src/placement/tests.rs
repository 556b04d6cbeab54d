use moorline_json::json;
use proptest::prelude::*;

use super::*;
use crate::{UnitName, to_manifest};

type Specs = BTreeMap<String, Spec>;

/// Each unit with the lines of its `[X-Fleet]`, separated by spaces.
fn specs(units: &[(impl AsRef<str>, impl AsRef<str>)]) -> Specs {
    let spec = |(name, options): &(_, _)| {
        let (name, options): (&str, &str) = (AsRef::as_ref(name), AsRef::as_ref(options));
        let text = format!("[X-Fleet]\n{}\n", options.replace(' ', "\n"));
        let manifest =
            to_manifest(&UnitName::parse(name).unwrap(), &text, &BTreeSet::new()).ok()??;
        Some((name.to_owned(), Spec::of(&manifest).unwrap()))
    };
    units.iter().filter_map(spec).collect()
}

fn host(name: &str, zone: &str) -> Host {
    Host {
        node: Node {
            name: name.to_owned(),
            labels: json!({"zone": zone}),
            ..Node::default()
        },
        is_heard: true,
    }
}

fn after(before: &Layout, specs: &Specs, hosts: &[Host]) -> Layout {
    let current = before
        .seats
        .iter()
        .map(|(object, it)| (object.as_str(), it.node.as_str()));
    place(
        &specs
            .iter()
            .map(|(object, spec)| (object.as_str(), spec))
            .collect(),
        hosts,
        &current.collect(),
    )
}

fn nodes(layout: &Layout) -> String {
    Vec::from_iter(layout.seats.values().map(|it| it.node.as_str())).join(" ")
}

#[test]
fn pairs_spread_and_follow_a_failover_and_nothing_moves_back() {
    let [web, side] = ["Conflicts=web@*.service", "MachineOf=web@%i.service"];
    let specs = specs(&[
        ("side@1.service", side),
        ("side@2.service", side),
        ("web@1.service", web),
        ("web@2.service", web),
    ]);
    let hosts = ["a", "b", "c"].map(|it| host(it, "east"));
    let first = after(&Layout::default(), &specs, &hosts);
    assert_eq!(nodes(&first), "a b a b");
    let second = after(&first, &specs, &hosts[1..]);
    assert_eq!(nodes(&second), "c b c b");
    assert_eq!(after(&second, &specs, &hosts), second);
    let third = after(&second, &specs, &hosts[1..2]);
    assert_eq!(
        third.unplaced["web@1.service"],
        "Conflicts with web@2.service on b"
    );
    assert_eq!(
        third.unplaced["side@1.service"],
        "MachineOf=web@1.service, which has no node"
    );
}

#[test]
fn a_cordoned_node_gives_up_only_what_another_takes() {
    let specs = specs(&[
        ("any.service", ""),
        ("east.service", "MachineMetadata=zone=east"),
    ]);
    let mut hosts = [host("a", "east"), host("b", "west")];
    let first = after(&Layout::default(), &specs, &hosts[..1]);
    hosts[0].node.is_cordoned = true;
    assert_eq!(nodes(&after(&first, &specs, &hosts)), "b a");
}

#[test]
fn a_replaced_unit_goes_elsewhere_and_a_timer_brings_its_service() {
    let hosts = [host("a", "east"), host("b", "west")];
    let first = after(&Layout::default(), &specs(&[("old.service", "")]), &hosts);
    let units = [
        (
            "new.service",
            "Replaces=old.service MachineMetadata=zone=east",
        ),
        ("old.service", ""),
    ];
    assert_eq!(
        [nodes(&first), nodes(&after(&first, &specs(&units), &hosts))],
        ["a", "a b"]
    );
    for (timer, expected) in [
        ("MachineMetadata=zone=west", "b b"),
        ("MachineID=b", "b"),
        ("Global=true", ""),
    ] {
        assert_eq!(
            nodes(&after(
                &Layout::default(),
                &specs(&[("job.service", ""), ("job.timer", timer)]),
                &hosts
            )),
            expected
        );
    }
}

#[test]
fn what_cannot_be_placed_is_told_why() {
    let units = [
        ("a.service", "MachineOf=b.service"),
        ("b.service", "MachineOf=c.service"),
        ("c.service", "MachineOf=b.service"),
        ("d.service", "MachineOf=x.service"),
        ("e.service", "MachineMetadata=zone=moon"),
    ];
    let unplaced = after(&Layout::default(), &specs(&units), &[host("a", "east")]).unplaced;
    let cycle = "MachineOf forms a cycle: b.service -> c.service -> b.service";
    let expected = [
        cycle,
        cycle,
        cycle,
        "MachineOf=x.service, and there is no such unit",
        "MachineMetadata zone=moon, which no available node has",
    ];
    assert_eq!(Vec::from_iter(unplaced.values()), expected);
}

#[test]
fn to_a_reader_of_the_first_version_it_has_the_same_revision_and_matches_no_node() {
    let placed = specs(&[("a.service", "Conflicts=b*")])
        .remove("a.service")
        .unwrap();
    let as_read = Spec {
        placement: None,
        conflicts: BTreeSet::new(),
        ..placed.clone()
    };
    let node = host("a", "east").node;
    assert!(
        placed.qualifies(&node)
            && !as_read.matches(&node)
            && as_read.revision() == placed.revision()
    );
}

fn any_specs() -> impl Strategy<Value = Specs> {
    let option = r"(MachineOf=u[0-5]\.service|Conflicts=u[0-5*]\.service|Replaces=u[0-5]\.service|MachineMetadata=zone=[xy]|MachineID=[ab]|Global=true)";
    let options = prop::collection::vec(option, 0..3).prop_map(|it| it.join(" "));
    prop::collection::vec((r"u[0-5]\.(service|service|timer)", options), 0..10)
        .prop_map(|it| specs(&it))
}

fn any_hosts() -> impl Strategy<Value = Vec<Host>> {
    let all = prop::collection::btree_map("[a-e]", ("[xy]", 0..6_u8), 0..5);
    let host = |(name, (zone, state)): (String, (String, u8))| {
        let mut host = host(&name, &zone);
        (host.node.is_cordoned, host.is_heard) = (state == 0, state != 1);
        host
    };
    all.prop_map(move |it| it.into_iter().map(host).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
    #[test]
    fn every_constraint_holds_a_second_pass_moves_nothing_and_order_changes_nothing(
        steps in prop::collection::vec((any_specs(), any_hosts()), 1..4),
    ) {
        let mut before = Layout::default();
        for (specs, mut hosts) in steps {
            let layout = after(&before, &specs, &hosts);
            prop_assert_eq!(layout.seats.len() + layout.unplaced.len(), specs.values().filter(|it| it.is_placed()).count());
            for (name, seat) in &layout.seats {
                let (spec, node) = (&specs[name], &hosts.iter().find(|it| it.node.name == seat.node).unwrap().node);
                let is_here = |name: &String| specs.get(name).is_some_and(|it| it.matches(node)) || layout.seats.get(name).is_some_and(|it| it.node == seat.node);
                prop_assert!(spec.qualifies(node) && spec.placement.as_ref().unwrap().machine_of.iter().all(is_here));
                prop_assert!(!specs.iter().any(|(name, other)| is_here(name) && clash(spec, other)), "{name}");
                let service = name.replace("timer", "service");
                prop_assert!(!layout.seats.contains_key(&service) || is_here(&service), "{name}");
            }
            prop_assert_eq!(&after(&layout, &specs, &hosts), &layout);
            hosts.reverse();
            prop_assert_eq!(&after(&before, &specs, &hosts), &layout);
            before = layout;
        }
    }
}
