//! Judges one aspect of a host. No I/O.

use std::collections::BTreeMap;

use jiff::Timestamp;
use moorline_hostunit::{Phase, Report};
use moorline_json::Value;
use moorline_object::Fields;
use serde::Serialize;

use crate::certificates::Term;
use crate::world::{Cluster, EtcdMember, World};

#[derive(Clone, Debug, Serialize)]
pub struct Condition {
    pub ok: bool,
    /// A word or two, for a table.
    pub state: String,
    pub problem: Option<String>,
    #[serde(skip)]
    pub(super) remedy: Remedy,
}

/// What an apply does about a condition that is not met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    Wait,
    /// Waiting would not help.
    Fail,
    /// It is not an apply's business.
    Ignore,
}

impl Condition {
    pub(super) fn met(state: impl ToString) -> Self {
        Self {
            ok: true,
            state: state.to_string(),
            problem: None,
            remedy: Remedy::Ignore,
        }
    }

    pub(super) fn unmet(state: impl ToString, problem: impl ToString, remedy: Remedy) -> Self {
        Self {
            ok: false,
            problem: Some(problem.to_string()),
            remedy,
            ..Self::met(state)
        }
    }
}

pub(super) fn readiness(name: &str, cluster: &Cluster, has_mesh: bool) -> Condition {
    let Some(node) = cluster.nodes.get(name) else {
        return Condition::unmet(
            "no Node",
            "it has not joined; run `moorline cluster apply`",
            Remedy::Wait,
        );
    };
    let lacks_network = !has_mesh
        && cluster
            .nodes
            .values()
            .all(|node| node.unreadiness.contains("NetworkReady=false"));
    match (node.is_ready, lacks_network) {
        (true, _) => match cluster
            .addons
            .iter()
            .find(|pod| !pod.is_ready && [name, ""].contains(&pod.node.as_str()))
        {
            None => Condition::met("yes"),
            Some(pod) => Condition::unmet(
                format!("no {}", pod.app),
                format!(
                    "the pod {0} is not ready; see `kubectl -n kube-system describe pod {0}`",
                    pod.name
                ),
                Remedy::Wait,
            ),
        },
        (false, true) => Condition::unmet(
            "no",
            "it is not Ready; with mesh: false, install a network plugin",
            Remedy::Fail,
        ),
        (false, false) => Condition::unmet(
            "no",
            format!("it is not Ready: {}", node.unreadiness),
            Remedy::Wait,
        ),
    }
}

pub(super) fn etcd(name: &str, cluster: &Cluster) -> Condition {
    let recorded = cluster
        .record
        .as_ref()
        .and_then(|record| record.members.get(name)?.api);
    let (state, problem) = match (&cluster.etcd_error, cluster.etcd_member(name)) {
        (Some(cause), _) => ("unknown", format!("etcd cannot be asked: {cause}")),
        (None, None) => ("no member", "it has no etcd member".to_owned()),
        (None, Some(member)) if member.is_learner => {
            ("learner", "its etcd is still a learner".to_owned())
        }
        (None, Some(member)) if !member.is_healthy => (
            "unhealthy",
            "its etcd is not healthy; see `crictl ps -a` there".to_owned(),
        ),
        _ if recorded.is_some_and(|api| !cluster.ready_api_servers.contains(&api)) => (
            "voter, no API",
            "its API server is not ready; see `crictl ps -a` there".to_owned(),
        ),
        _ => return Condition::met("voter"),
    };
    Condition::unmet(state, problem, Remedy::Wait)
}

/// A dead voter uses up the margin of the quorum, and a learner keeps any other from joining.
pub(super) fn stray_problem(member: &EtcdMember) -> Option<String> {
    let advice = match member.name.as_str() {
        "" => "remove it with `etcdctl member remove`".to_owned(),
        name => format!("if it is gone for good, put {{name: {name}, dead: true}} in remove"),
    };
    let label = member.label();
    (!member.is_healthy_voter()).then(|| {
        format!("the etcd member {label} has no Node, and is not a healthy voter; {advice}")
    })
}

/// From what `moorline mesh check` printed on the host.
pub(super) fn mesh(verdict: &Value, world: &World) -> Condition {
    let peers = verdict["peers"].items();
    let failed: Vec<_> = peers.iter().filter(|peer| peer["ok"] != true).collect();
    let state = format!("{}/{} peers", peers.len() - failed.len(), peers.len());
    let record = world
        .cluster
        .as_ref()
        .ok()
        .and_then(|cluster| cluster.record.as_ref());
    if verdict["ok"] == true
        && record.is_some_and(|record| record.network.enforces_policies)
        && verdict["networkPolicy"] != "enforced"
    {
        return Condition::unmet(
            state,
            "its agent does not enforce the present NetworkPolicies; see `moorline mesh status` there",
            Remedy::Wait,
        );
    }
    if verdict["ok"] == true {
        return match verdict["services"].items().is_empty() {
            false => Condition::met(state),
            true => Condition::unmet(
                state,
                "its agent has tried no Service from a pod; run `moorline cluster apply`",
                Remedy::Wait,
            ),
        };
    }
    let problems = verdict["problems"].items();
    let is_unreached = |peer: &&Value| {
        world
            .hosts
            .get(peer["name"].text())
            .is_some_and(Result::is_err)
    };
    let is_explained = problems.is_empty() && !failed.is_empty() && failed.iter().all(is_unreached);
    let of_peers = failed
        .iter()
        .map(|peer| format!("{}: {}", peer["name"].text(), peer["failure"].text()));
    let causes: Vec<_> = problems
        .iter()
        .map(|problem| problem.text().to_owned())
        .chain(of_peers)
        .collect();

    let remedy = if is_explained {
        Remedy::Ignore
    } else {
        Remedy::Wait
    };
    Condition::unmet(
        state,
        format!("mesh check fails: {}", causes.join("; ")),
        remedy,
    )
}

/// `None` for a host that has none.
pub(super) fn certificates(terms: &[Term], now: Timestamp) -> Option<Condition> {
    let day = |term: &Term| term.end.strftime("%F").to_string();
    let first = day(terms.iter().min_by_key(|term| term.end)?);
    let ending = terms.iter().filter(|term| term.is_ending(now));
    let ending = Vec::from_iter(ending.map(|term| format!("{} on {}", term.file, day(term))));
    if ending.is_empty() {
        return Some(Condition::met(first));
    }
    let problem = format!(
        "these certificates end: {}; see `journalctl -u moorline-renew -u kubelet` there",
        ending.join(", ")
    );
    Some(Condition::unmet(first, problem, Remedy::Ignore))
}

/// A live report also proves that the agent's credentials work.
pub(super) fn units(
    name: &str,
    reports: &Result<BTreeMap<String, Value>, String>,
    now: Timestamp,
) -> Condition {
    let report = match reports {
        Ok(reports) => Report::new(reports.get(name)),
        Err(cause) => {
            return Condition::unmet(
                "unknown",
                format!("its agent's report cannot be read: {cause}"),
                Remedy::Wait,
            );
        }
    };
    if let Err(cause) = report.valid_until(now) {
        return Condition::unmet(
            "no agent",
            format!("{cause}; see `systemctl status moorline-agent` there"),
            Remedy::Wait,
        );
    }
    let (ready, unwell): (Vec<_>, Vec<_>) = report
        .entries()
        .partition(|(_, entry)| entry.phase == Phase::Ready);
    let state = format!("{}/{}", ready.len(), ready.len() + unwell.len());
    let names: Vec<_> = unwell
        .iter()
        .map(|(_, entry)| entry.unit.as_str())
        .collect();
    match names.is_empty() {
        true => Condition::met(state),
        false => Condition::unmet(
            state,
            format!(
                "these units are not as declared: {}; see `moorline units list --node {name}`",
                names.join(", ")
            ),
            Remedy::Ignore,
        ),
    }
}
