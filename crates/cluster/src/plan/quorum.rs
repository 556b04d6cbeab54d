//! When etcd's membership may change. Learners never count.

use crate::world::EtcdMember;

/// Why the member with this id may not be removed now.
pub(crate) fn objection_to_removal(members: &[EtcdMember], id: &str) -> Option<String> {
    let staying: Vec<_> = members
        .iter()
        .filter(|member| member.id != id)
        .cloned()
        .collect();
    if !has_quorum(members) {
        return Some(format!("etcd has no quorum: {}", describe(members)));
    }
    (!has_quorum(&staying)).then(|| {
        format!(
            "removing it would cost etcd its quorum: afterwards {}",
            describe(&staying)
        )
    })
}

/// Why no member may be added now. A new voter raises the majority, so all must be well.
pub(crate) fn objection_to_join(members: &[EtcdMember]) -> Option<String> {
    let unwell = members.iter().find(|member| !member.is_healthy_voter())?;
    let state = if unwell.is_learner {
        "is still a learner"
    } else {
        "is not healthy"
    };
    Some(format!("the etcd member {} {state}", unwell.label()))
}

fn has_quorum(members: &[EtcdMember]) -> bool {
    let voters = members.iter().filter(|member| !member.is_learner).count();
    members
        .iter()
        .filter(|member| member.is_healthy_voter())
        .count()
        > voters / 2
}

fn describe(members: &[EtcdMember]) -> String {
    let voters: Vec<_> = members.iter().filter(|member| !member.is_learner).collect();
    let unwell: Vec<_> = voters
        .iter()
        .filter(|voter| !voter.is_healthy)
        .map(|voter| voter.label())
        .collect();
    let count = format!(
        "{} of {} voters are healthy",
        voters.len() - unwell.len(),
        voters.len()
    );
    match unwell.is_empty() {
        true => count,
        false => format!(
            "{count}; repair {}, or remove what is dead first",
            unwell.join(" and ")
        ),
    }
}
