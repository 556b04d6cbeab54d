use moorline_json::{Value, json};
use proptest::collection::vec;
use proptest::prelude::*;

use super::Roster;
use crate::file::MeshFile;
use crate::fixtures::{annotated, empty, entry, file, key, node, nodes, read};
use crate::network::overlap;
use crate::node::{Announcement, Preferences};

fn names(roster: &Roster) -> Vec<&str> {
    roster.members.keys().map(String::as_str).collect()
}

fn hear(roster: &mut Roster, objects: &[Value]) -> Vec<String> {
    roster.take_nodes(&nodes(objects)).problems
}

fn rotated(number: u8, new_key: u8, generation: u32) -> Value {
    annotated(
        annotated(node(number), "public-key", key(new_key)),
        "key-generation",
        generation,
    )
}

#[test]
fn a_file_cut_at_any_byte_takes_nothing_from_a_member() {
    let dual =
        "apiVersion: moorline.dev/v1alpha1\nkind: Mesh\npodNetwork: [10.244.0.0/16, 'fd00::/48']\n";
    let both = "    address:\n      - 10.243.0.12\n      - fd6d:6f6f:7200::12\n    podSubnet:\n      - 10.244.12.0/24\n      - fd00:0:0:12::/64\n    listenPort: 51900\n    keepalive: 25s\n";
    let members = format!(
        "nodes:\n{}{}  - name: node12\n    publicKey: {}\n{both}",
        entry(1),
        entry(2),
        key(12)
    );
    let remove = format!(
        "remove:\n  - node20\n  - node33\n  - name: node3\n    publicKey: {}\n",
        key(99)
    );
    for text in [
        format!("{dual}{members}{remove}mtu: 1300\n"),
        format!("{dual}{remove}{members}"),
    ] {
        let mut whole = read(&empty(), &text).unwrap();
        assert_eq!(hear(&mut whole, &[node(1), node(3)]), [""; 0]);
        let wiring = |roster: &Roster| -> Vec<_> {
            let members = roster.members.values();
            members
                .map(|member| {
                    (
                        member.key,
                        member.endpoint.clone(),
                        Vec::from_iter(member.prefixes()),
                        (member.listen_port, member.keepalive, roster.mtu),
                    )
                })
                .collect()
        };
        let accepted: Vec<_> = (0..text.len())
            .filter_map(|end| Some((end, read(&whole, &text[..end]).ok()?)))
            .collect();
        assert!(accepted.len() > 10);
        for (end, roster) in accepted {
            assert_eq!(wiring(&roster), wiring(&whole), "{}", &text[..end]);
            assert!(
                roster.named_in_remove.is_subset(&whole.named_in_remove),
                "{}",
                &text[..end]
            );
        }
    }
}

#[test]
fn a_setting_is_cleared_only_by_name() {
    let with = |port, keepalive, mtu| {
        file(
            &[1, 2],
            &format!("    listenPort: {port}\n    keepalive: {keepalive}\nmtu: {mtu}\n"),
        )
    };
    let settings = |roster: &Roster| {
        let member = &roster.members["node2"];
        (member.listen_port, member.keepalive, roster.mtu)
    };
    let set = read(&empty(), &with("51900", "25s", "1300")).unwrap();
    assert_eq!(settings(&set), (Some(51900), 25, Some(1300)));
    let cleared = read(&set, &with("auto", "0s", "auto")).unwrap();
    assert_eq!(settings(&cleared), (None, 0, None));
}

#[test]
fn a_new_key_in_the_file_is_taken_and_a_slip_can_be_undone() {
    let first = read(&empty(), &file(&[1, 2], "")).unwrap();
    let slip = read(
        &first,
        &file(&[1, 2], "").replace(&key(2).to_string(), &key(9).to_string()),
    )
    .unwrap();
    assert_eq!(slip.members["node2"].key, key(9));
    assert_eq!(
        read(&slip, &file(&[1, 2], "")).unwrap().members["node2"].key,
        key(2)
    );
}

#[test]
fn a_replacement_takes_an_address_only_together_with_a_removal() {
    let roster = read(&empty(), &file(&[1, 2], "")).unwrap();
    let heir = entry(3).replace("10.243.0.3", "10.243.0.2");
    let flaw = read(&roster, &file(&[1], &heir)).unwrap_err();
    assert_eq!(
        flaw.message,
        "node3 has the same address as node2, 10.243.0.2; change one"
    );
    let replaced = read(&roster, &file(&[1], &format!("{heir}remove: [node2]\n"))).unwrap();
    assert_eq!(names(&replaced), ["node1", "node3"]);
}

#[test]
fn a_removed_key_comes_back_from_no_source_but_its_name_can() {
    let removal = format!("remove: [{{name: node2, publicKey: '{}'}}]\n", key(2));
    // This node never knew the member.
    let mut roster = read(&empty(), &file(&[1], &removal)).unwrap();
    roster = read(&roster, &file(&[1], "")).unwrap();
    let problems = hear(&mut roster, &[node(1), node(2), rotated(3, 2, 1)]);
    assert_eq!(names(&roster), ["node1"]);
    assert_eq!(
        problems,
        [
            "Node node3 is refused: its key was removed with node2, and is never readmitted; give it a new key"
        ]
    );
    assert!(read(&roster, &file(&[1, 2], "")).is_err());

    let afresh = entry(2).replace(&key(2).to_string(), &key(22).to_string());
    roster = read(&roster, &file(&[1], &format!("{afresh}{removal}"))).unwrap();
    hear(&mut roster, &[node(1), node(2)]);
    assert_eq!(roster.members["node2"].key, key(22));
    // The old removal says nothing of the successor, even if its entry is lost.
    roster = read(&roster, &file(&[1], &removal)).unwrap();
    assert_eq!(names(&roster), ["node1", "node2"]);
}

#[test]
fn a_removal_by_key_also_takes_a_member_whose_rotation_was_missed() {
    let roster = read(&empty(), &file(&[1, 2], "")).unwrap();
    let removal = format!("remove: [{{name: node2, publicKey: '{}'}}]\n", key(22));
    let roster = read(&roster, &file(&[1], &removal)).unwrap();
    assert_eq!(names(&roster), ["node1"]);
    assert_eq!(
        Vec::from_iter(roster.revoked.into_keys()),
        [key(2), key(22)]
    );
}

#[test]
fn a_node_that_is_named_in_remove_keeps_its_own_network() {
    let roster = read(&empty(), &file(&[1, 2], "")).unwrap();
    let roster = read(&roster, &file(&[2], "remove: [node1]\n")).unwrap();
    assert_eq!(names(&roster), ["node1", "node2"]);
    assert!(roster.problems(key(1))[0].contains("mesh down"));
}

#[test]
fn the_higher_generation_wins_and_is_remembered() {
    let text = file(&[1, 2], "");
    let mut roster = read(&empty(), &text).unwrap();
    hear(&mut roster, &[node(1), rotated(2, 22, 2)]);
    hear(&mut roster, &[node(1), rotated(2, 23, 3)]);
    // Neither the old file, one that has fallen behind, nor a restored Node brings a key back.
    roster = read(&roster, &text).unwrap();
    roster = read(
        &roster,
        &text.replace(&key(2).to_string(), &key(22).to_string()),
    )
    .unwrap();
    assert_eq!(hear(&mut roster, &[node(1), rotated(2, 22, 2)]), [""; 0]);
    assert_eq!(hear(&mut roster, &[node(1), rotated(2, 24, 3)]).len(), 1);
    assert_eq!(roster.members["node2"].key, key(23));

    let mut reborn = rotated(2, 25, 1);
    reborn["metadata"]["uid"] = json!("another");
    hear(&mut roster, &[node(1), reborn]);
    assert_eq!(roster.members["node2"].key, key(25));
}

#[test]
fn a_key_that_was_rotated_away_comes_back_by_no_earlier_file() {
    let old = file(&[1, 2], "");
    let new = old.replace(&key(2).to_string(), &key(22).to_string());
    let mut roster = read(&empty(), &old).unwrap();
    hear(&mut roster, &[node(1), rotated(2, 22, 2)]);
    let caught_up = read(&roster, &new).unwrap();
    assert_eq!(
        read(&caught_up, &old).unwrap().members["node2"].key,
        key(22)
    );
    let removed = read(&roster, &file(&[1], "remove: [node2]\n")).unwrap();
    assert!(read(&removed, &old).is_err() && read(&removed, &new).is_err());
}

#[test]
fn an_earlier_key_removes_a_node_but_not_a_listed_member_whose_entry_was_cut_off() {
    let removal = file(
        &[1],
        &format!("remove: [{{name: node2, publicKey: '{}'}}]\n", key(2)),
    );
    for (listed, left) in [(&[1][..], &["node1"][..]), (&[1, 2], &["node1", "node2"])] {
        let mut roster = read(&empty(), &file(listed, "")).unwrap();
        hear(&mut roster, &[node(1), node(2)]);
        hear(&mut roster, &[node(1), rotated(2, 22, 2)]);
        let current = file(listed, "").replace(&key(2).to_string(), &key(22).to_string());
        roster = read(&roster, &current).unwrap();
        assert_eq!(names(&read(&roster, &removal).unwrap()), left);
    }
    let roster = read(&empty(), &file(&[1, 2], "")).unwrap();
    let cut = format!("remove:\n  - publicKey: {}\n    name: node2", key(20));
    assert!(read(&roster, &file(&[1], &cut)).is_err());
}

#[test]
fn a_deleted_node_is_removed_unless_a_file_lists_it_or_the_cluster_is_not_ours() {
    let mut roster = read(
        &empty(),
        &file(&[1, 2], "").replace("    podSubnet", "    #"),
    )
    .unwrap();
    let mut silent = node(4);
    silent["metadata"]["annotations"].take();
    hear(&mut roster, &[node(1), node(2), node(3), silent]);
    let all = roster.clone();
    for objects in [vec![], vec![node(7)]] {
        hear(&mut roster, &objects);
        assert_eq!(roster, all);
    }
    let mut stripped = node(3);
    stripped["metadata"]["annotations"].take();
    hear(&mut roster, &[node(1), node(2), stripped]);
    assert_eq!(roster.members, all.members);

    hear(&mut roster, &[node(1)]);
    assert_eq!(names(&roster), ["node1", "node2"]);
    assert_eq!(Vec::from_iter(&roster.departed), ["node3", "node4"]);
    assert_eq!(roster.members["node2"].pod_subnets.len(), 1);
    let mut heir = node(5);
    heir["spec"] = node(2)["spec"].clone();
    assert_eq!(hear(&mut roster, &[node(1), heir]), [""; 0]);
    assert!(roster.members["node2"].pod_subnets.is_empty());
}

#[test]
fn the_incumbent_keeps_a_claim_and_one_bad_node_stops_no_other() {
    let mut roster = empty();
    hear(&mut roster, &[node(1), node(9)]);
    let mut outside = node(4);
    outside["spec"]["podCIDRs"] = json!(["10.9.0.0/24"]);
    let objects = [
        node(1),
        rotated(2, 9, 7),
        annotated(node(3), "address", "10.243.0.9"),
        outside,
        annotated(node(5), "public-key", "junk"),
        node(6),
        node(9),
    ];
    let problems = hear(&mut roster, &objects).join("\n");
    assert_eq!(names(&roster), ["node1", "node6", "node9"]);
    for told in [
        "node2 has the same public key as node9",
        "node3 has the same address as node9",
        "10.9.0.0/24 of node4 is outside",
        "node5 is refused: moorline.dev/mesh-public-key: not a WireGuard key",
    ] {
        assert!(problems.contains(told), "{problems}");
    }
}

#[test]
fn a_node_chooses_a_free_address_and_outranks_the_key_that_it_lost() {
    let mut roster = empty();
    let mut bare = node(1);
    bare["metadata"]["annotations"].take();
    let own = |roster: &Roster, object: Value, own_key| {
        let facts = &nodes(&[object])["node1"];
        let own = Announcement::own(roster, facts, key(own_key), &Preferences::default()).unwrap();
        (own.addresses[0].to_string(), own.generation)
    };
    assert_eq!(own(&roster, bare.clone(), 1), ("10.243.0.2".to_owned(), 1));
    hear(&mut roster, &[bare.clone(), node(2)]);
    // Not the next one, which a node with the next subnet may be choosing just now.
    assert_eq!(own(&roster, bare, 1), ("10.243.1.2".to_owned(), 1));
    hear(&mut roster, &[rotated(1, 11, 5), node(2)]);
    assert_eq!(
        own(&roster, rotated(1, 11, 5), 11),
        ("10.243.0.1".to_owned(), 5)
    );
    assert_eq!(own(&roster, rotated(1, 11, 5), 12).1, 6);
    assert_eq!(own(&roster, node(1), 11).1, 5);
}

/// Name, key, address and subnet, from so few that they often clash.
type Claim = (u8, u8, u8, u8);

#[derive(Clone, Debug)]
enum News {
    File(Vec<(Claim, bool)>, Vec<u8>),
    Nodes(Vec<(Claim, u32)>),
}

fn news() -> impl Strategy<Value = News> {
    let claim = || {
        (1..7_u8, 0..8_u8, 1..7_u8).prop_map(|(own, slip, other)| {
            let pick = |field| if slip == field { other } else { own };
            (own, pick(0) + 10 * u8::from(slip == 3), pick(1), pick(2))
        })
    };
    prop_oneof![
        (vec((claim(), any::<bool>()), 0..4), vec(2..7_u8, 0..2))
            .prop_map(|(listed, removed)| News::File(listed, removed)),
        vec((claim(), 1..4_u32), 0..6).prop_map(News::Nodes),
    ]
}

fn apply(roster: &Roster, news: &News) -> Roster {
    let mut next = roster.clone();
    match news {
        News::File(listed, removed) => {
            let entry = |((name, own_key, address, subnet), has_subnet): &(Claim, bool)| {
                let subnet = has_subnet.then(|| format!("10.244.{subnet}.0/24"));
                json!({"name": format!("node{name}"), "publicKey": key(*own_key), "address": format!("10.243.0.{address}"), "podSubnet": subnet})
            };
            let entries: String = listed
                .iter()
                .map(|claim| format!("  - {}\n", entry(claim)))
                .collect();
            let removed: Vec<_> = removed.iter().map(|name| format!("node{name}")).collect();
            next = read(
                roster,
                &file(&[], &format!("{entries}remove: {removed:?}\n")),
            )
            .unwrap_or(next);
        }
        News::Nodes(claims) => {
            let object = |((name, own_key, address, subnet), generation): &(Claim, u32)| {
                let mut object = annotated(
                    rotated(*name, *own_key, *generation),
                    "address",
                    format!("10.243.0.{address}"),
                );
                object["spec"] = node(*subnet)["spec"].clone();
                object
            };
            hear(
                &mut next,
                &Vec::from_iter([node(1)].into_iter().chain(claims.iter().map(object))),
            );
        }
    }
    next
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn claims_never_clash_and_only_evidence_removes(story in vec(news(), 1..10)) {
        let mut roster = empty();
        for news in &story {
            let next = apply(&roster, news);
            prop_assert_eq!(&apply(&next, news), &next, "the same news must change nothing more");
            prop_assert_eq!(next.names_by_key().len(), next.members.len());
            prop_assert!(next.members.values().all(|member| !next.revoked.contains_key(&member.key)));
            let prefixes: Vec<_> = next.members.values().flat_map(|member| member.prefixes()).collect();
            for (index, prefix) in prefixes.iter().enumerate() {
                prop_assert!(!prefixes[..index].iter().any(|other| overlap(prefix, other)));
            }
            for (name, member) in roster.members.iter().filter(|(name, _)| !next.members.contains_key(*name)) {
                let is = |number: &u8| *name == format!("node{number}");
                prop_assert!(match news {
                    News::File(_, removed) => removed.iter().any(is),
                    News::Nodes(claims) => member.listing.is_none() && !claims.iter().any(|(claim, _)| is(&claim.0)),
                }, "{} was removed without evidence", name);
            }
            roster = next;
        }
    }

    #[test]
    fn no_damage_to_a_file_causes_a_panic(damage in vec((any::<prop::sample::Index>(), any::<u8>()), 1..6)) {
        let mut bytes = file(&[1, 2], "remove: [node3]\nmtu: 1400\n").into_bytes();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Err(flaw) = MeshFile::parse(&bytes).and_then(|file| empty().with_file(&file)) {
            prop_assert!(!flaw.message.contains(&key(2).to_string()[..20]));
        }
    }
}

#[test]
fn remove_bans_the_key_of_a_member_whose_node_was_deleted_first() {
    let mut roster = read(&empty(), &file(&[1], "")).unwrap();
    roster.take_nodes(&nodes(&[node(1), node(2)]));
    roster.take_nodes(&nodes(&[node(1)]));
    let roster = read(&roster, &file(&[1], "remove: [node2]\n")).unwrap();
    let mut roster = read(&roster, &file(&[1], "")).unwrap();
    roster.take_nodes(&nodes(&[node(1), node(2)]));
    assert_eq!(roster.peers().count(), 0);
}

#[test]
fn a_removal_holds_on_a_node_that_missed_the_last_rotation() {
    for removal in [
        "node2".to_owned(),
        format!("{{name: node2, publicKey: {}}}", key(9)),
    ] {
        let mut roster = read(&empty(), &file(&[1], "")).unwrap();
        roster.take_nodes(&nodes(&[node(1), node(2)]));
        let later = nodes(&[node(1), rotated(2, 9, 2)]);
        for rest in [format!("remove: [{removal}]\n"), String::new()] {
            roster = read(&roster, &file(&[1], &rest)).unwrap();
            roster.take_nodes(&later);
            assert_eq!(roster.peers().count(), 0, "{removal}");
        }
    }
}

#[test]
fn a_removed_nodes_key_is_banned_as_soon_as_no_member_has_it() {
    let mut roster = empty();
    hear(&mut roster, &[node(1), node(5)]);
    let mut roster = read(&roster, &file(&[], "remove: [node5]\n")).unwrap();
    hear(&mut roster, &[node(1), rotated(5, 1, 2)]);
    assert!(!roster.revoked.contains_key(&key(1)));
    hear(&mut roster, &[rotated(1, 3, 2), rotated(5, 1, 2)]);
    assert_eq!(roster.revoked[&key(1)], "node5");
}

#[test]
fn a_restored_disk_does_not_bring_back_a_key_that_was_given_up() {
    let mut roster = empty();
    for second in [node(2), rotated(2, 9, 2)] {
        roster.take_nodes(&nodes(&[node(1), second]));
    }
    let findings = roster.take_nodes(&nodes(&[node(1), rotated(2, 2, 3)]));
    assert!(findings.problems[0].contains("rotate-key"));
    assert_eq!(roster.members["node2"].key, key(9));
}

#[test]
fn a_rebuilt_machine_keeps_its_key_though_its_name_was_still_in_remove() {
    let mut roster = read(&empty(), &file(&[1], "")).unwrap();
    hear(&mut roster, &[node(1), node(2)]);
    let mut rebuilt = rotated(2, 9, 1);
    rebuilt["metadata"]["uid"] = json!("another");
    for rest in ["remove: [node2]\n", ""] {
        roster = read(&roster, &file(&[1], rest)).unwrap();
        hear(&mut roster, &[node(1), rebuilt.clone()]);
    }
    assert_eq!(roster.members["node2"].key, key(9));
}

#[test]
fn a_removed_machine_that_comes_back_does_not_oust_its_successor() {
    let removal = format!("remove: [{{name: node2, publicKey: {}}}]\n", key(2));
    let rebuilt = |own_key, generation| {
        let mut rebuilt = rotated(2, own_key, generation);
        rebuilt["metadata"]["uid"] = json!("another");
        rebuilt
    };
    // The removal comes before the successor, or after it.
    for at_first in [removal.as_str(), ""] {
        let mut roster = empty();
        for (rest, second) in [
            ("", node(2)),
            (at_first, rebuilt(9, 1)),
            (&removal, rebuilt(2, 2)),
        ] {
            roster = read(&roster, &file(&[1], rest)).unwrap();
            hear(&mut roster, &[node(1), second]);
        }
        assert_eq!(roster.members["node2"].key, key(9));
    }
}

#[test]
fn a_removed_node_cannot_get_the_key_of_a_newcomer_banned() {
    let mut roster = read(&empty(), &file(&[1], "")).unwrap();
    hear(&mut roster, &[node(1), node(2)]);
    roster = read(&roster, &file(&[1], "remove: [node2]\n")).unwrap();
    hear(&mut roster, &[node(1), rotated(2, 3, 2), node(3)]);
    assert_eq!(names(&roster), ["node1", "node3"]);
}
