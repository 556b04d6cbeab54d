//! Bare hosts, upgrades, settings and certificates.

use jiff::Timestamp;
use moorline_json::{Value, json};
use proptest::prelude::*;

use super::safeguards::rounds;
use super::site::Wish::{Listed, Omitted};
use super::site::{HOSTS, Site, Wish, file};
use super::{Happening, assert_is_as_listed, assert_refused, expire, founded, live, run};
use crate::certificates::Term;
use crate::names::KUBELET_CERTIFICATE;
use crate::patches::Patches;
use crate::plan::{Purpose, Step};
use crate::version::Version;

const THREE_AND_TWO: [Wish; 7] = [Listed, Listed, Listed, Omitted, Omitted, Listed, Listed];
const OLD: Version = Version::new(1, 33, 4);
pub(super) const NEW: Version = Version::new(1, 34, 3);

/// Unencrypted, and with the etcd that kubeadm gives that version.
pub(super) fn old_site() -> Site {
    let mut site = Site::new(file(&THREE_AND_TWO).unwrap());
    (
        site.spec.settings.kubernetes_version,
        site.spec.settings.encrypt_secrets,
    ) = (OLD, Some(false));
    site.finish().unwrap();
    for host in ["cp1", "cp2", "cp3"] {
        site.facts(host)
            .images
            .insert("etcd".to_owned(), "etcd:3.5.21-0".to_owned());
    }
    site.truth.cluster.as_mut().unwrap().kubelet = json!({"kind": "KubeletConfiguration"});
    site.spec.settings.encrypt_secrets = None;
    site
}

pub(super) fn set(site: &mut Site, kind: &str, document: Value) {
    site.spec.settings.kubeadm.insert(kind.to_owned(), document);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    /// `Site::perform` holds the rules.
    #[test]
    fn any_change_is_safe_at_every_step_and_is_finished_by_a_rerun(
        (upgrades, encrypts, has_flag, has_pods) in any::<(bool, bool, bool, bool)>(),
        batch in 1..3_usize,
        history in prop::collection::vec(prop_oneof![4 => run(), 1 => (0..HOSTS.len()).prop_map(Happening::Switch)], 0..14),
    ) {
        let (mut site, version) = (old_site(), if upgrades { NEW } else { OLD });
        (site.spec.settings.kubernetes_version, site.spec.max_unavailable) = (version, batch);
        site.spec.settings.encrypt_secrets = encrypts.then_some(true);
        set(&mut site, "ClusterConfiguration", json!({"apiServer": {"certSANs": has_flag.then_some(["api.test"])}}));
        set(&mut site, "KubeletConfiguration", json!({"maxPods": has_pods.then_some(57)}));
        live(&mut site, THREE_AND_TWO, &history);
        site.off.clear();
        site.finish().unwrap();
        assert_is_as_listed(&site);

        let cluster = site.truth.cluster.as_ref().unwrap();
        prop_assert!(cluster.nodes.values().all(|node| node.version == version.to_string() && !node.is_in_maintenance));
        let mut servers = site.truth.hosts.values().flatten().filter_map(|facts| facts.version_of("kube-scheduler"));
        prop_assert!(servers.all(|own| own == version) && cluster.version() == Some(version));
        prop_assert_eq!(crate::kubeadm::is_encrypted(&cluster.configuration), encrypts);
        prop_assert_eq!((cluster.configuration["apiServer"]["certSANs"].is_array(), cluster.kubelet["maxPods"] == 57), (has_flag, has_pods));
    }
}

#[test]
fn etcd_reaches_3_5_32_everywhere_before_kubeadm_takes_it_to_3_6() {
    let mut site = old_site();
    (
        site.spec.settings.kubernetes_version,
        site.spec.max_unavailable,
    ) = (NEW, 2);
    let steps = site.plan().unwrap();
    let of_hosts = steps.iter().filter_map(|step| {
        let what = match step {
            Step::Prepare { preparation, .. } => preparation.interim_etcd.map(|_| "fetch")?,
            Step::Reconfigure {
                purpose: Purpose::Etcd(_),
                documents,
                ..
            } => documents[0]["etcd"]["local"]["imageTag"].as_str()?,
            Step::Upgrade { .. } => "upgrade",
            Step::Roll { .. } => "kubelet",
            _ => return None,
        };
        Some(format!("{} {what}", step.host()?))
    });
    assert_eq!(
        Vec::from_iter(of_hosts).join(", "),
        "cp1 fetch, cp2 fetch, cp3 fetch, cp1 3.5.32-0, cp2 3.5.32-0, cp3 3.5.32-0, cp1 upgrade, cp2 upgrade, cp3 upgrade, \
         cp1 kubelet, cp2 kubelet, cp3 kubelet, w1 kubelet, w2 kubelet"
    );
    assert_eq!(
        rounds(&mut site, |step| matches!(step, Step::Roll { .. })),
        ["cp1", "cp2", "cp3", "w1 w2"]
    );
}

#[test]
fn what_would_break_an_upgrade_is_refused_before_it() {
    let mut site = old_site();
    for (version, words) in [
        (Version::new(1, 35, 0), "no minor version can be skipped"),
        (Version::new(1, 33, 3), "cannot be downgraded"),
    ] {
        site.spec.settings.kubernetes_version = version;
        assert_refused(&site, None, words);
    }
    site.spec.settings.kubernetes_version = NEW;
    site.off.insert("w2");
    assert_refused(&site, Some("w2"), "No host is changed while it is away");
    site.off.clear();
    let node = site
        .truth
        .cluster
        .as_mut()
        .unwrap()
        .nodes
        .get_mut("w1")
        .unwrap();
    node.bare_pods.insert("shop/debug".to_owned());
    assert_refused(&site, Some("w1"), "shop/debug");
    site.truth
        .cluster
        .as_mut()
        .unwrap()
        .nodes
        .get_mut("w1")
        .unwrap()
        .version = "v1.30.9".to_owned();
    assert_refused(&site, Some("w1"), "more than 3 minor versions behind");
    set(
        &mut site,
        "ClusterConfiguration",
        json!({"networking": {"dnsDomain": "other.local"}}),
    );
    assert_refused(&site, None, "networking.dnsDomain in kubeadm cannot change");
}

#[test]
fn only_a_debian_is_prepared_and_only_with_what_it_lacks() {
    let mut site = founded([Listed, Omitted, Omitted, Omitted, Omitted, Omitted, Omitted]);
    site.spec = file(&[Listed, Omitted, Omitted, Omitted, Omitted, Listed]).unwrap();
    let facts = site.facts("w1");
    (facts.system, facts.has_kubelet_unit, facts.has_swap) =
        ("Rocky Linux 9".to_owned(), true, true);
    facts
        .versions
        .insert("kubelet".to_owned(), Version::new(1, 34, 0));
    facts.missing.insert("kubeadm".to_owned());
    assert_refused(&site, Some("w1"), "it runs Rocky Linux 9");
    site.facts("w1").has_apt = true;
    let steps = site.finish().unwrap();
    let preparations = steps
        .iter()
        .filter(|step| matches!(step, Step::Prepare { .. }));
    assert_eq!(
        Vec::from_iter(preparations.map(Step::to_string)),
        ["turn swap off for good; install kubeadm v1.34.3"]
    );
}

#[test]
fn certificates_that_are_due_are_renewed_in_turn_and_expired_ones_at_once() {
    let day = |number: i64| Timestamp::from_second(number * 86_400).unwrap();
    let renewals = |today| {
        let mut site = founded(THREE_AND_TWO);
        for (host, file) in [
            ("cp1", "/etc/kubernetes/admin.conf"),
            ("cp2", "/etc/kubernetes/pki/etcd/peer.crt"),
            ("w1", KUBELET_CERTIFICATE),
        ] {
            let facts = site.facts(host);
            facts.certificates.push(Term {
                file: file.to_owned(),
                start: day(0),
                end: day(365),
            });
            (facts.time, facts.has_authority_key) = (day(today), true);
        }
        rounds(&mut site, |step| {
            matches!(
                step,
                Step::RenewCertificates { .. } | Step::RenewKubeletCertificate { .. }
            )
        })
    };
    assert!(renewals(244).is_empty());
    assert_eq!(
        [renewals(245), renewals(365)],
        [["cp1", "cp2"], ["w1", "cp1 cp2"]]
    );
}

#[test]
fn a_lone_node_is_not_drained() {
    let mut site = founded([Listed, Omitted, Omitted, Omitted, Omitted, Omitted, Omitted]);
    let node = site
        .truth
        .cluster
        .as_mut()
        .unwrap()
        .nodes
        .get_mut("cp1")
        .unwrap();
    node.bare_pods.insert("shop/debug".to_owned());
    node.local_data.insert("shop/cache".to_owned());
    set(&mut site, "KubeletConfiguration", json!({"maxPods": 57}));
    let last = site.finish().unwrap().pop().unwrap();
    assert_eq!(
        last.to_string(),
        "give its kubelet the new settings, and prove it"
    );
}

#[test]
fn a_workers_stray_copy_of_admin_conf_holds_nothing_up() {
    let mut site = founded(THREE_AND_TWO);
    let facts = site.facts("w1");
    expire(facts, "/etc/kubernetes/admin.conf");
    assert_eq!(site.plan(), Ok(Vec::new()));
}

#[test]
fn the_order_of_the_file_drains_no_host() {
    let mut site = Site::new(file(&THREE_AND_TWO).unwrap());
    set(
        &mut site,
        "InitConfiguration",
        json!({"nodeRegistration": {"kubeletExtraArgs": [{"name": "v", "value": "2"}]}}),
    );
    site.finish().unwrap();
    site.spec.hosts.reverse();
    assert_eq!(site.plan(), Ok(Vec::new()));
}

#[test]
fn a_wrong_clock_renews_nothing() {
    let mut site = founded(THREE_AND_TWO);
    let facts = site.facts("cp1");
    expire(facts, "/etc/kubernetes/admin.conf");
    (facts.clock_offset_seconds, facts.has_authority_key) = (400 * 86_400, true);
    assert_refused(&site, Some("cp1"), "its clock differs");
}

#[test]
fn a_changed_patch_rolls_out_where_it_lies_and_drains_only_for_a_kubelet() {
    let mut site = Site::new(file(&THREE_AND_TWO).unwrap());
    let put = |site: &mut Site, host: &str, sums: &[&str]| {
        site.facts(host)
            .patches
            .insert("/patches".to_owned(), Patches::of(sums));
    };
    for kind in ["InitConfiguration", "JoinConfiguration"] {
        set(
            &mut site,
            kind,
            json!({"patches": {"directory": "/patches"}}),
        );
    }
    for host in HOSTS {
        put(
            &mut site,
            host,
            &["1  kube-apiserver.yaml", "1  kubeletconfiguration.yaml"],
        );
    }
    let disturbed = |site: &mut Site| {
        let steps = site.finish().unwrap().into_iter();
        Vec::from_iter(steps.filter_map(|step| match step {
            Step::Reconfigure { host, .. } => Some(format!("{host} pods")),
            Step::Roll { host, .. } => Some(format!("{host} kubelet")),
            _ => None,
        }))
    };
    assert!(disturbed(&mut site).is_empty());
    for host in ["cp1", "w1"] {
        put(
            &mut site,
            host,
            &["2  kube-apiserver.yaml", "1  kubeletconfiguration.yaml"],
        );
    }
    put(&mut site, "w2", &[]);
    site.facts("cp2").patches.clear();
    assert_eq!(disturbed(&mut site), ["cp1 pods", "w2 kubelet"]);
}

#[test]
fn agents_may_read_all_pods_only_while_they_enforce_policies() {
    let mut site = Site::new(file(&THREE_AND_TWO).unwrap());
    for is_on in [false, true, false] {
        site.spec.settings.network_policy = Some(is_on);
        site.finish().unwrap();
        assert_eq!(
            site.truth.cluster.as_ref().unwrap().has_policy_rights,
            is_on
        );
    }
}
