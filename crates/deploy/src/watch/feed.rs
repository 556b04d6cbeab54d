//! The local copy of one watched set of objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_api::{Change, Error};
use moorline_json::Value;
use moorline_object::Fields;
use moorline_verdict::{Filter, Found, Requirement, Selector, Unknown, field_sets};
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct Feed {
    objects: BTreeMap<String, Arc<Value>>,
    /// Names by label key and value, so that a thousand judges do not each scan a thousand pods.
    by_label: BTreeMap<String, BTreeMap<String, BTreeSet<String>>>,
    /// Pods and Jobs that ended and were cleaned up before a judge could look.
    ended: BTreeMap<String, Arc<Value>>,
    /// The replies to our writes, which are kept anyway and so serve in place of equal copies.
    offered: BTreeMap<String, Arc<Value>>,
    /// The `resourceVersion` up to which the copy is known.
    version: String,
    /// When the last list was asked for and answered.
    listed: Option<(Instant, Instant)>,
    error: Option<Error>,
    /// Whether a list is wanted or under way.
    pub(super) listing: bool,
    pub(super) changes: Changes,
}

/// What has changed since the judges last looked.
#[derive(Default)]
pub(super) struct Changes {
    everything: bool,
    /// Each changed object's labels, before and after.
    objects: BTreeMap<String, Vec<Value>>,
}

impl Feed {
    pub(super) fn apply(&mut self, change: Change) {
        match change {
            Change::Listed { listing, asked } => {
                // A cached list can be behind the watch that it interrupts.
                let is_behind = listing
                    .version
                    .parse()
                    .is_ok_and(|version: u64| Some(version) < self.position());
                self.changes.everything |= self.error.take().is_some() || self.listed.is_none();
                if !is_behind {
                    self.replace_all(listing.items, &listing.unchanged);
                    self.version = listing.version;
                }
                (self.listed, self.listing) = (Some((asked, Instant::now())), false);
            }
            Change::Put(object) => {
                self.advance_to(&object);
                self.put(object);
            }
            Change::Gone(object) => {
                self.advance_to(&object);
                self.remove(object.name());
                if has_ended(&object) {
                    self.ended
                        .insert(object.name().to_owned(), Arc::new(object));
                }
            }
            Change::Failing(error) => {
                (self.error, self.listing, self.changes.everything) = (Some(error), false, true)
            }
        }
    }

    pub(super) fn find(&self, filter: &Filter) -> Found {
        match (&self.error, self.listed) {
            (Some(error), _) if error.is_forbidden() => Err(Unknown::Forbidden(error.to_string())),
            (Some(error), _) => Err(Unknown::Unreadable(error.to_string())),
            (None, None) => Err(Unknown::Loading),
            (None, Some(_)) => Ok(match filter {
                Filter::Name(name) | Filter::Whole(name) => self
                    .objects
                    .get(name)
                    .or_else(|| self.ended.get(name))
                    .cloned()
                    .into_iter()
                    .collect(),
                Filter::Labels(selector) => self.select(selector),
            }),
        }
    }

    /// Whether the copy does not yet show a write that was answered at `at`.
    pub(super) fn is_behind(&self, written: &Value, at: Instant) -> bool {
        let listed_since = self.listed.is_some_and(|(asked, _)| asked >= at);
        match written.version().zip(self.position()) {
            Some((version, position)) => version > position && !listed_since,
            // Without comparable versions, any sight of the object will have to do.
            None => {
                !listed_since
                    && self
                        .objects
                        .get(written.name())
                        .is_none_or(|seen| seen.uid() != written.uid())
            }
        }
    }

    pub(super) fn offer(&mut self, reply: &Arc<Value>) {
        let holder = match self.has(reply.name(), version_of(reply)) {
            true => &mut self.objects,
            false => &mut self.offered,
        };
        holder.insert(reply.name().to_owned(), reply.clone());
    }

    pub(super) fn has(&self, name: &str, version: &str) -> bool {
        self.objects
            .get(name)
            .is_some_and(|known| is_at(known, version))
    }

    pub(super) fn is_forbidden(&self) -> bool {
        self.error.as_ref().is_some_and(Error::is_forbidden)
    }

    pub(super) fn was_listed_since(&self, moment: Instant) -> bool {
        self.listed.is_some_and(|(_, answered)| answered >= moment)
    }

    pub(super) fn is_failing(&self) -> bool {
        self.error.is_some()
    }

    /// Where a watch continues; empty if it must list first.
    pub(super) fn resume_version(&self) -> String {
        if self.error.is_some() {
            String::new()
        } else {
            self.version.clone()
        }
    }

    pub(super) fn objects(&self) -> &BTreeMap<String, Arc<Value>> {
        &self.objects
    }

    fn position(&self) -> Option<u64> {
        self.version.parse().ok()
    }

    fn advance_to(&mut self, object: &Value) {
        version_of(object).clone_into(&mut self.version);
    }

    fn select(&self, selector: &Selector) -> Vec<Arc<Value>> {
        let candidates = selector
            .0
            .iter()
            .filter_map(|(key, requirement)| match requirement {
                Requirement::In(values) if values.len() == 1 => Some(
                    self.by_label
                        .get(key)
                        .and_then(|names| names.get(values.first()?)),
                ),
                _ => None,
            });
        let matches = |object: &&Arc<Value>| selector.matches(object.labels());
        match candidates.min_by_key(|names| names.map_or(0, BTreeSet::len)) {
            Some(names) => names
                .into_iter()
                .flatten()
                .filter_map(|name| self.objects.get(name))
                .filter(matches)
                .cloned()
                .collect(),
            None => self.objects.values().filter(matches).cloned().collect(),
        }
    }

    fn replace_all(&mut self, items: Vec<Value>, unchanged: &[String]) {
        let mut present: BTreeSet<&str> = items.iter().map(Fields::name).collect();
        present.extend(unchanged.iter().map(String::as_str));
        let gone: Vec<String> = self
            .objects
            .keys()
            .filter(|name| !present.contains(name.as_str()))
            .cloned()
            .collect();
        gone.iter().for_each(|name| self.remove(name));
        for object in items {
            if !self.has(object.name(), version_of(&object)) {
                self.put(object);
            }
        }
    }

    fn put(&mut self, object: Value) {
        let name = object.name().to_owned();
        self.remove(&name);
        self.ended.remove(&name);
        self.changes.note(&object);
        for (key, value) in labels(&object) {
            self.by_label
                .entry(key.to_owned())
                .or_default()
                .entry(value.to_owned())
                .or_default()
                .insert(name.clone());
        }
        let reply = self.offered.remove(&name);
        let reply = reply.filter(|reply| is_at(reply, version_of(&object)));
        let object = reply.unwrap_or_else(|| Arc::new(field_sets::fold(object)));
        self.objects.insert(name, object);
    }

    fn remove(&mut self, name: &str) {
        let Some(old) = self.objects.remove(name) else {
            return;
        };
        self.changes.note(&old);
        for (key, value) in labels(&old) {
            self.by_label
                .get_mut(key)
                .and_then(|names| names.get_mut(value))
                .map(|names| names.remove(name));
        }
    }
}

impl Changes {
    pub(super) fn affect(&self, filter: &Filter) -> bool {
        self.everything
            || match filter {
                Filter::Name(name) | Filter::Whole(name) => self.objects.contains_key(name),
                Filter::Labels(selector) => self
                    .objects
                    .values()
                    .flatten()
                    .any(|labels| selector.matches(labels)),
            }
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.everything && self.objects.is_empty()
    }

    fn note(&mut self, object: &Value) {
        if !self.everything {
            let seen = self.objects.entry(object.name().to_owned()).or_default();
            if !seen.contains(object.labels()) {
                seen.push(object.labels().clone());
            }
        }
    }
}

fn version_of(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].text()
}

fn is_at(object: &Value, version: &str) -> bool {
    !version.is_empty() && version_of(object) == version
}

fn labels(object: &Value) -> impl Iterator<Item = (&str, &str)> {
    object
        .labels()
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.as_str(), value.text()))
}

fn has_ended(object: &Value) -> bool {
    let status = &object["status"];
    match object["kind"].text() {
        "Pod" => status["phase"] == "Succeeded" && object["metadata"]["ownerReferences"].is_null(),
        "Job" => object.has_ended(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use moorline_api::Listing;
    use moorline_json::json;

    use super::*;

    fn pod(name: &str, app: &str, version: u64) -> Value {
        json!({"metadata": {"name": name, "resourceVersion": version.to_string(), "labels": {"app": app}}})
    }

    fn listed(items: Vec<Value>, version: u64) -> Change {
        Change::Listed {
            listing: Listing {
                items,
                version: version.to_string(),
                ..Listing::default()
            },
            asked: Instant::now(),
        }
    }

    fn app(name: &str) -> Filter {
        Filter::Labels(Selector::equal_to(
            &[("app".to_owned(), name.to_owned())].into(),
        ))
    }

    fn count(feed: &Feed, filter: &Filter) -> usize {
        feed.find(filter).unwrap().len()
    }

    #[test]
    fn nothing_is_absent_until_a_list_says_so() {
        let mut feed = Feed::default();
        assert_eq!(feed.find(&app("web")), Err(Unknown::Loading));
        feed.apply(listed(vec![], 1));
        assert_eq!(count(&feed, &app("web")), 0);
        feed.apply(Change::Failing(Error::Connection("refused".into())));
        assert_eq!(
            feed.find(&app("web")),
            Err(Unknown::Unreadable("refused".into()))
        );
    }

    #[test]
    fn a_relabelled_object_concerns_both_selectors() {
        let mut feed = Feed::default();
        feed.apply(listed(vec![pod("a", "web", 1)], 1));
        feed.changes = Changes::default();
        feed.apply(Change::Put(pod("a", "debug", 2)));
        assert_eq!(
            (count(&feed, &app("web")), count(&feed, &app("debug"))),
            (0, 1)
        );
        assert!(
            feed.changes.affect(&app("web"))
                && feed.changes.affect(&app("debug"))
                && !feed.changes.affect(&app("jobs"))
        );
    }

    #[test]
    fn a_list_removes_what_is_gone_unless_it_is_older_than_the_watch() {
        let mut feed = Feed::default();
        feed.apply(listed(vec![], 1));
        feed.apply(Change::Put(pod("a", "web", 5)));
        feed.apply(listed(vec![], 4));
        assert_eq!(count(&feed, &app("web")), 1);
        feed.apply(listed(vec![], 6));
        assert_eq!(count(&feed, &app("web")), 0);
    }
}
