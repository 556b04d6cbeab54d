//! Finds what differs between renders of one chart, and gives it the value that was stored.

mod fitting;
pub mod lookups;

use std::collections::BTreeMap;

use moorline_json::Value;
use moorline_object::{Fields, fields};

use crate::merge::diff::field_path;
use crate::set::hook;

/// What besides chance may be in a field that differs between renders.
#[derive(Clone, Copy, Default)]
pub struct Influences {
    /// The time, of which a part is the same in renders of one day.
    pub has_clock: bool,
    pub has_lookup: bool,
    /// Ciphertext, which looks like any random text.
    pub has_cipher: bool,
    /// Whether `lookup` may give something else than it did for the stored set.
    pub has_news: bool,
}

pub struct Settled {
    /// Those of the first render, in its order.
    pub manifests: Vec<Value>,
    pub fields: Vec<RandomField>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct RandomField {
    /// Among the manifests.
    pub index: usize,
    pub path: String,
    pub is_kept: bool,
}

const POD_ANNOTATIONS: [&str; 2] = [
    "/spec/template/metadata/annotations",
    "/spec/jobTemplate/spec/template/metadata/annotations",
];

type Key<'a> = [&'a str; 5];

/// Whether both are one set, in any order and whatever names were generated.
pub fn is_same_set(rendered: &[&Value], stored: &[&Value]) -> bool {
    let by_key = by_key(stored);
    let is_stored = |it: &&Value| {
        by_key
            .get(&key(it))
            .is_some_and(|all| all.iter().any(|s| is_same(it, s)))
    };
    rendered.len() == stored.len() && rendered.iter().all(is_stored)
}

pub fn settle(
    first: &[&Value],
    others: &[Vec<&Value>],
    stored: &[&Value],
    influences: Influences,
) -> Settled {
    let others = Vec::from_iter(others.iter().map(|other| partners(first, other, |_| true)));
    let renders = |index: usize| Vec::from_iter(others.iter().filter_map(|other| other[index]));
    let has_random_name = |index: usize| {
        renders(index)
            .iter()
            .any(|it| it.name() != first[index].name())
    };
    let before = partners(first, stored, has_random_name);
    let pass = |keeps_pod_annotations, influences| {
        let mut walk = Walk {
            fields: Vec::new(),
            index: 0,
            is_secret: false,
            influences,
            keeps_pod_annotations,
        };
        let mut manifests = Vec::from_iter(first.iter().map(|it| (*it).clone()));
        for (index, manifest) in manifests.iter_mut().enumerate() {
            (walk.index, walk.is_secret) = (index, manifest["kind"] == "Secret");
            walk.settle(manifest, &renders(index), before[index], "");
        }
        Settled {
            manifests,
            fields: walk.fields,
        }
    };
    let settled = pass(true, influences);
    // A checksum over something random is random too, and must still restart the pods for a real change.
    match has_new_configuration(&settled.manifests, &before) {
        true => {
            // What has changed may have been looked up in the release's own objects.
            let has_news = influences.has_news || influences.has_lookup;
            pass(
                false,
                Influences {
                    has_news,
                    ..influences
                },
            )
        }
        false => settled,
    }
}

fn has_new_configuration(manifests: &[Value], before: &[Option<&Value>]) -> bool {
    manifests.iter().zip(before).any(|(manifest, before)| {
        matches!(manifest["kind"].text(), "Secret" | "ConfigMap")
            && before.is_some_and(|before| before["data"] != manifest["data"])
    })
}

/// A pod annotation that has changed, though no ConfigMap or Secret has.
pub struct Checksum {
    index: usize,
    /// To the map of annotations.
    pointer: &'static str,
    key: String,
    stored: Value,
}

impl Settled {
    pub fn changed_checksums(&self, stored: &[&Value]) -> Vec<Checksum> {
        let before = partners(&Vec::from_iter(&self.manifests), stored, |_| false);
        if has_new_configuration(&self.manifests, &before) {
            return Vec::new();
        }
        let mut changed = Vec::new();
        for ((index, manifest), before) in self.manifests.iter().enumerate().zip(before) {
            for pointer in POD_ANNOTATIONS {
                let earlier = before.and_then(|it| it.pointer(pointer)?.as_object());
                let now = manifest.pointer(pointer).unwrap_or(&Value::Null);
                let differ = earlier
                    .into_iter()
                    .flatten()
                    .filter(|(key, it)| now.get(key).is_some_and(|now| now != *it));
                changed.extend(differ.map(|(key, it)| Checksum {
                    index,
                    pointer,
                    key: key.to_string(),
                    stored: it.clone(),
                }));
            }
        }
        changed
    }

    /// Keeps those that differ between two renders without `lookup`. An install has given them a checksum of
    /// a password that it made up a second time, so the true one is no news to the pods.
    pub fn keep_checksums(&mut self, changed: Vec<Checksum>, blind: [&[&Value]; 2]) {
        let blind =
            blind.map(|render| partners(&Vec::from_iter(&self.manifests), render, |_| false));
        for Checksum {
            index,
            pointer,
            key,
            stored,
        } in changed
        {
            let [one, other] = blind
                .each_ref()
                .map(|it| it[index]?.pointer(pointer)?.get(&key));
            if let Some(annotations) = self.manifests[index]
                .pointer_mut(pointer)
                .filter(|_| one.zip(other).is_some_and(|(a, b)| a != b))
            {
                let path = field_path(&pointer[1..].replace('/', "."), &key);
                fields::set(annotations, &[&key], stored);
                self.fields.push(RandomField {
                    index,
                    path,
                    is_kept: true,
                });
            }
        }
    }
}

fn key(manifest: &Value) -> Key<'_> {
    let metadata = &manifest["metadata"];
    [
        manifest["apiVersion"].text(),
        manifest["kind"].text(),
        metadata["namespace"].text(),
        metadata["generateName"].as_str().unwrap_or(manifest.name()),
        manifest.annotation(hook::OURS).text(),
    ]
}

fn by_key<'a>(manifests: &[&'a Value]) -> BTreeMap<Key<'a>, Vec<&'a Value>> {
    let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for manifest in manifests {
        all.entry(key(manifest)).or_default().push(*manifest);
    }
    all
}

fn is_same(rendered: &Value, stored: &Value) -> bool {
    if stored["metadata"]["generateName"].is_null() {
        return rendered == stored;
    }
    let mut unnamed = stored.clone();
    fields::remove(&mut unnamed, &["metadata", "name"]);
    *rendered == unnamed
}

/// For each of `first`, its namesake in `pool`, or if it `may_guess` the likest of those that have none.
fn partners<'a>(
    first: &[&Value],
    pool: &[&'a Value],
    may_guess: impl Fn(usize) -> bool,
) -> Vec<Option<&'a Value>> {
    let take_likest = |manifest: &Value, among: &mut Vec<&'a Value>| {
        let alike = among
            .iter()
            .enumerate()
            .filter(|(_, it)| it["kind"] == manifest["kind"]);
        let (place, _) = alike.min_by_key(|(_, it)| distance(manifest, it))?;
        Some(among.swap_remove(place))
    };
    let mut pool = Vec::from_iter(by_key(pool));
    let mut found = Vec::from_iter(first.iter().map(|manifest| {
        let place = pool
            .binary_search_by(|(it, _)| it.cmp(&key(manifest)))
            .ok()?;
        take_likest(manifest, &mut pool[place].1)
    }));
    let mut rest = Vec::from_iter(pool.into_iter().flat_map(|(_, all)| all));
    for (index, partner) in found.iter_mut().enumerate() {
        if partner.is_none() && may_guess(index) {
            *partner = take_likest(first[index], &mut rest);
        }
    }
    found
}

fn distance(one: &Value, other: &Value) -> usize {
    match (one, other) {
        (Value::Object(map), Value::Object(_)) => {
            map.iter().map(|(key, it)| distance(it, &other[key])).sum()
        }
        (Value::Array(items), Value::Array(_)) => items
            .iter()
            .enumerate()
            .map(|(i, it)| distance(it, &other[i]))
            .sum(),
        // A random name starts as its earlier forms did.
        (Value::String(one), Value::String(other)) => {
            one.len()
                - one
                    .bytes()
                    .zip(other.bytes())
                    .take_while(|(a, b)| a == b)
                    .count()
        }
        _ => usize::from(one != other),
    }
}

struct Walk {
    fields: Vec<RandomField>,
    index: usize,
    is_secret: bool,
    influences: Influences,
    keeps_pod_annotations: bool,
}

impl Walk {
    fn settle(&mut self, value: &mut Value, others: &[&Value], stored: Option<&Value>, path: &str) {
        if others.iter().all(|other| *other == value) {
            return;
        }
        let is_shuffled = others.iter().all(|other| is_shuffle(value, other));
        match value {
            Value::Object(map)
                if others
                    .iter()
                    .all(|it| it.as_object().is_some_and(|it| it.keys().eq(map.keys()))) =>
            {
                for (key, value) in map {
                    let others = Vec::from_iter(others.iter().map(|it| &it[key]));
                    self.settle(
                        value,
                        &others,
                        stored.and_then(|it| it.get(key)),
                        &field_path(path, key),
                    );
                }
            }
            Value::Array(items)
                if !is_shuffled && others.iter().all(|it| it.items().len() == items.len()) =>
            {
                let (stored, count) = (stored.map(Fields::items).unwrap_or_default(), items.len());
                for (index, item) in items.iter_mut().enumerate() {
                    let is_namesake =
                        |it: &&Value| it["name"].is_string() && it["name"] == item["name"];
                    let in_place = stored.get(index).filter(|_| stored.len() == count);
                    let stored = stored.iter().find(is_namesake).or(in_place);
                    let others = Vec::from_iter(others.iter().map(|it| &it[index]));
                    self.settle(item, &others, stored, &format!("{path}[{index}]"));
                }
            }
            _ => {
                let may_keep =
                    self.keeps_pod_annotations || !path.contains("template.metadata.annotations");
                let kept = stored.filter(|stored| match is_shuffled {
                    true => is_shuffle(value, stored),
                    false => {
                        let renders = [&[&*value], others].concat();
                        may_keep && fitting::fits(stored, &renders, self.is_secret, self.influences)
                    }
                });
                kept.inspect(|stored| value.clone_from(stored));
                self.fields.push(RandomField {
                    index: self.index,
                    path: path.to_owned(),
                    is_kept: kept.is_some(),
                });
            }
        }
    }
}

fn is_shuffle(one: &Value, other: &Value) -> bool {
    let sorted = |list: &Value| {
        let mut texts = Vec::from_iter(list.as_array()?.iter().map(Value::to_string));
        texts.sort();
        Some(texts)
    };
    sorted(one).is_some_and(|one| Some(one) == sorted(other))
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use moorline_json::json;

    use super::*;

    fn render(dice: &mut fastrand::Rng, host: &str) -> Vec<Value> {
        let mut word =
            || String::from_iter(std::iter::repeat_with(|| dice.alphanumeric()).take(12));
        let url = BASE64_STANDARD.encode(format!("postgres://shop:{}@{host}/shop", word()));
        let key = BASE64_STANDARD.encode(word());
        let pod =
            json!({"metadata": {"annotations": {"checksum": word()}}, "spec": {"host": "fixed"}});
        let mut set = vec![
            json!({"kind": "Secret", "metadata": {"name": "db"}, "data": {"url": url, "key": key}}),
            json!({"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": pod}}),
            json!({"kind": "Pod", "metadata": {"name": format!("first-{}", word())}}),
            json!({"kind": "Pod", "metadata": {"name": format!("second-{}", word())}}),
        ];
        dice.shuffle(&mut set);
        set
    }

    fn settled(seed: u64, host: &str) -> (Vec<Value>, Settled) {
        let dice = &mut fastrand::Rng::with_seed(seed);
        let stored = render(dice, "db");
        let renders = [(); 3].map(|()| render(dice, host));
        let [first, others @ ..] = renders.each_ref().map(Vec::from_iter);
        let settled = settle(
            &first,
            &others,
            &Vec::from_iter(&stored),
            Influences::default(),
        );
        (stored, settled)
    }

    #[test]
    fn renders_that_differ_only_by_chance_give_the_stored_set() {
        for seed in 0..500 {
            let (stored, settled) = settled(seed, "db");
            let same = is_same_set(
                &Vec::from_iter(&settled.manifests),
                &Vec::from_iter(&stored),
            );
            assert!(same && settled.fields.len() == 5, "seed {seed}");
        }
    }

    #[test]
    fn a_change_within_a_random_text_is_one_and_renews_the_checksum() {
        for seed in 0..500 {
            let fields = settled(seed, "replica").1.fields.into_iter();
            let mut renewed = Vec::from_iter(fields.filter(|it| !it.is_kept).map(|it| it.path));
            renewed.sort();
            assert_eq!(
                renewed,
                ["data.url", "spec.template.metadata.annotations.checksum"]
            );
        }
    }

    #[test]
    fn a_shuffled_list_is_kept_whole_or_not_at_all() {
        let list = |items: Value| json!({"kind": "X", "items": items});
        let (first, other) = (list(json!([1, 2, 3])), list(json!([1, 3, 2])));
        for (stored, expected) in [
            (json!([3, 1, 2]), json!([3, 1, 2])),
            (json!([3, 1, 4]), json!([1, 2, 3])),
        ] {
            let settled = settle(
                &[&first],
                &[vec![&other]],
                &[&list(stored)],
                Influences::default(),
            );
            assert_eq!(settled.manifests[0]["items"], expected);
        }
    }
}
