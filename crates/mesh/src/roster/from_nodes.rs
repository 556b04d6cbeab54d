//! What the cluster's Nodes do to the roster. Each is taken or refused alone.

use super::claims::{Claims, check_fit};
use super::{Member, Roster};
use crate::key::PublicKey;
use crate::network::joined;
use crate::node::{Announcement, NodeFacts, Nodes};

/// An autoscaler deletes Nodes without end.
const DELETED_KEPT: usize = 1000;

/// What came of reading the Nodes.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Findings {
    pub problems: Vec<String>,
    pub notices: Vec<String>,
}

impl Roster {
    /// `nodes` must be all of the cluster's Nodes, from a list that succeeded.
    pub(crate) fn take_nodes(&mut self, nodes: &Nodes) -> Findings {
        let mut findings = Findings::default();
        // An emptied cluster, or the wrong one, is no evidence that the members are gone.
        if !nodes.contains_key(&self.node) {
            findings.notices.push(format!(
                "the cluster has no Node named {}, so its Nodes are not followed; check --node",
                self.node
            ));
            return findings;
        }
        self.drop_deleted(nodes);
        self.ban_announced_keys(nodes);
        self.drop_those_behind(nodes);
        let mut claims = Claims::default();
        for (name, member) in &self.members {
            claims.add(name, member);
        }
        let mut waiting: Vec<_> = nodes
            .iter()
            .filter(|(name, _)| !self.barred.contains(*name))
            .collect();
        // Of two newcomers with one claim, every node must choose the same.
        waiting.sort_by_key(|(name, facts)| (&facts.created, *name));
        // One Node's change can free what another claims, so the refused are tried again.
        loop {
            let before = waiting.len();
            findings.problems.clear();
            waiting.retain(|(name, facts)| {
                let refusal = self.take_node(name, facts, &mut claims).err();
                let is_refused = refusal.is_some();
                findings
                    .problems
                    .extend(refusal.map(|cause| format!("Node {name} is refused: {cause}")));
                is_refused
            });
            if waiting.len() == before {
                break;
            }
        }
        // A member may just have given up a key that a removed Node shows.
        self.ban_announced_keys(nodes);
        let silent = nodes.iter().filter(|(name, facts)| {
            facts.announcement == Ok(None)
                && **name != self.node
                && !self.members.contains_key(*name)
                && !self.barred.contains(*name)
        });
        findings.notices.extend(silent.map(|(name, _)| {
            format!("Node {name} has not joined the mesh; is its agent running?")
        }));
        findings
    }

    fn drop_deleted(&mut self, nodes: &Nodes) {
        self.members.retain(|name, member| {
            let uid = nodes.get(name).map(|facts| &facts.uid);
            if member.node_uid.is_none() || member.node_uid.as_ref() == uid {
                return true;
            }
            // A new Node of the same name counts its generations anew.
            (member.node_uid, member.generation) = (None, 0);
            let stays = member.listing.is_some() || *name == self.node;
            self.deleted
                .extend((!stays).then(|| (name.clone(), member.key)));
            stays
        });
        self.deleted
            .drain(..self.deleted.len().saturating_sub(DELETED_KEPT));
        let deleted = self
            .nodes_seen
            .iter()
            .filter(|name| !nodes.contains_key(*name));
        self.departed.extend(deleted.cloned());
        self.departed
            .retain(|name| !self.members.contains_key(name) && !nodes.contains_key(name));
        self.nodes_seen = nodes.keys().cloned().collect();
    }

    /// The key that each Node in `remove` announces, while it is the same machine.
    fn announced_by_removed(&self, nodes: &Nodes) -> Vec<(String, PublicKey)> {
        let announced = |(name, uid): (&String, &String)| {
            let facts = nodes.get(name).filter(|facts| facts.uid == *uid)?;
            Some((name.clone(), facts.announced()?.key))
        };
        self.nodes_in_remove.iter().filter_map(announced).collect()
    }

    /// This node may have missed the last rotation of a removed machine. Its Node tells of that.
    fn ban_announced_keys(&mut self, nodes: &Nodes) {
        for (name, key) in self.announced_by_removed(nodes) {
            let mut others = nodes
                .iter()
                .filter(|(other, _)| **other != name)
                .filter_map(|(_, facts)| facts.announced());
            if self.barred.contains(&name)
                && self.members.values().all(|member| member.key != key)
                && others.all(|other| other.key != key)
            {
                self.revoked.entry(key).or_insert(name);
            }
        }
    }

    /// A member whose later key was removed goes with the earlier key that is known here.
    fn drop_those_behind(&mut self, nodes: &Nodes) {
        for (name, key) in self.announced_by_removed(nodes) {
            let is_behind = |member: &Member| {
                member.listing.is_none()
                    && member.node_uid.as_ref() == self.nodes_in_remove.get(&name)
                    && !member.former_keys.contains(&key)
            };
            if self.revoked.get(&key) == Some(&name)
                && self.members.get(&name).is_some_and(is_behind)
                && let Some(member) = self.members.remove(&name)
            {
                self.revoked.insert(member.key, name);
            }
        }
    }

    fn take_node(
        &mut self,
        name: &str,
        facts: &NodeFacts,
        claims: &mut Claims,
    ) -> Result<(), String> {
        let announcement = facts.announcement.as_ref().map_err(Clone::clone)?.as_ref();
        // The Node of a removed machine often lingers for a while.
        let revoked_with = announcement.and_then(|announced| self.revoked.get(&announced.key));
        if revoked_with.is_some_and(|owner| owner == name) {
            return Ok(());
        }
        let known = self.members.get(name).cloned();
        let newcomer = || announcement.map(|announced| Member::new(announced.key));
        let Some(mut member) = known.clone().or_else(newcomer) else {
            return Ok(());
        };
        member.node_uid = Some(facts.uid.clone());
        if let Some(announcement) = announcement {
            member.take_announcement(announcement)?;
        }
        if !facts.pod_subnets.is_empty() && facts.pod_subnets != member.pod_subnets {
            if member
                .listing
                .as_ref()
                .is_some_and(|listing| listing.has_pod_subnets)
            {
                return Err(format!(
                    "its podCIDRs are {}, but the file's podSubnet is [{}]; correct the file, or leave podSubnet out",
                    joined(&facts.pod_subnets, ", "),
                    joined(&member.pod_subnets, ", ")
                ));
            }
            member.pod_subnets.clone_from(&facts.pod_subnets);
        }
        if known.as_ref() == Some(&member) {
            return Ok(());
        }
        if let Some(owner) = self.revoked.get(&member.key) {
            return Err(format!(
                "its key was removed with {owner}, and is never readmitted; give it a new key"
            ));
        }
        check_fit(name, &member, &self.networks)?;
        if let Some(known) = &known {
            claims.release(known);
        }
        self.free_orphaned_subnets(&member, claims);
        if let Err(clash) = claims.check(name, &member) {
            if let Some(known) = &known {
                claims.add(name, known);
            }
            return Err(clash);
        }
        claims.add(name, &member);
        self.members.insert(name.to_owned(), member);
        Ok(())
    }

    /// Kubernetes hands a deleted Node's subnet out again, even if a file keeps the member.
    fn free_orphaned_subnets(&mut self, claimant: &Member, claims: &mut Claims) {
        for subnet in &claimant.pod_subnets {
            let Some((held, name)) = claims.holder(subnet).cloned() else {
                continue;
            };
            if let Some(holder) = self.members.get_mut(&name)
                && holder.node_uid.is_none()
                && !self.nodes_seen.contains(&name)
                && holder
                    .listing
                    .as_ref()
                    .is_some_and(|listing| !listing.has_pod_subnets)
            {
                claims.release(holder);
                holder.pod_subnets.retain(|subnet| *subnet != held);
                claims.add(&name, holder);
            }
        }
    }
}

impl Member {
    fn take_announcement(&mut self, announced: &Announcement) -> Result<(), String> {
        let is_replaced = self.former_keys.contains(&announced.key);
        if announced.generation > self.generation {
            // Its disk was restored from before a rotation.
            if is_replaced && self.generation > 0 && self.published == Some(self.key) {
                return Err(
                    "it has a key that it had given up; run `moorline mesh rotate-key` there"
                        .to_owned(),
                );
            }
            // A key that the file replaced before the Node was first seen stays replaced.
            if !is_replaced || self.generation > 0 || self.listing.is_none() {
                self.rekey(announced.key);
            }
            (self.generation, self.published) = (announced.generation, Some(announced.key));
        } else if announced.key != self.key && !is_replaced {
            return Err(format!(
                "it has a new key at generation {}, but generation {} is already known",
                announced.generation, self.generation
            ));
        }
        let is_listed = self.listing.is_some();
        if !is_listed {
            self.addresses.clone_from(&announced.addresses);
            self.keepalive = announced.keepalive;
        }
        if !is_listed || self.endpoint.is_none() {
            self.endpoint.clone_from(&announced.endpoint);
        }
        Ok(())
    }
}
