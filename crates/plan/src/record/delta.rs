//! A large revision as its difference from an earlier one: a number stands for that one's manifest.

use std::collections::{BTreeMap, BTreeSet};

use moorline_json::Value;
use serde::Serialize;

use crate::digest;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Entry<'a> {
    Inherited(usize),
    Own(&'a Value),
}

/// `None` if `base` has a Secret that `manifests` lack, whose values must not outlive their revisions.
pub fn against<'a>(base: &[Value], manifests: &[&'a Value]) -> Option<Vec<Entry<'a>>> {
    let places: BTreeMap<String, usize> = base.iter().map(digest::of).zip(0..).collect();
    let mut inherited: BTreeSet<usize> = BTreeSet::new();
    let entries = manifests.iter().map(|manifest| {
        let place = places.get(&digest::of(manifest));
        inherited.extend(place);
        place.map_or(Entry::Own(manifest), |place| Entry::Inherited(*place))
    });
    let entries = entries.collect();
    let mut secrets = base.iter().zip(0..).filter(|(m, _)| m["kind"] == "Secret");
    secrets
        .all(|(_, place)| inherited.contains(&place))
        .then_some(entries)
}

/// `None` if a number has no manifest.
pub fn resolve(base: &[Value], entries: Vec<Value>) -> Option<Vec<Value>> {
    let manifest = |entry: Value| match entry.as_u64() {
        Some(place) => base.get(usize::try_from(place).ok()?).cloned(),
        None => Some(entry),
    };
    entries.into_iter().map(manifest).collect()
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_difference_gives_the_manifests_back_and_keeps_no_old_secret() {
        let of = |kind, value| json!({"kind": kind, "data": value});
        let base = [of("ConfigMap", 1), of("ConfigMap", 2), of("Secret", 3)];
        let (changed, rotated) = (of("ConfigMap", 4), of("Secret", 5));
        let stored = json!(against(&base, &[&changed, &base[2], &base[0]]));
        assert_eq!(stored, json!([changed, 2, 0]));
        assert_eq!(
            json!(resolve(&base, stored.as_array().unwrap().clone())),
            json!([changed, base[2], base[0]])
        );
        assert!(against(&base, &[&base[0], &rotated]).is_none());
    }
}
