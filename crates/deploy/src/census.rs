//! The search for what kubectl has applied, which the releases of a project make together.
//!
//! A release is given only what was asked for after it began, so it learns nothing that it could not have read itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use moorline_api::{Client, Freshness, Scope, Survey};
use moorline_json::Value;
use moorline_object::Resource;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Census {
    has_begun: AtomicBool,
    survey: Mutex<Reading<Arc<Survey>>>,
    /// `None` for a kind that has too many objects, or cannot be listed in all namespaces.
    kinds: Mutex<BTreeMap<Resource, Reading<Objects>>>,
}

type Objects = Option<Arc<[Value]>>;

/// One answer, and a time before it was asked for.
struct Reading<T>(Option<(Instant, Arc<OnceCell<T>>)>);

/// A kind with more objects is left to each namespace's own list.
const MOST_OBJECTS: usize = 500;

impl Census {
    /// False for the first release that searches, which may be the only one.
    pub(crate) fn join(&self) -> bool {
        self.has_begun.swap(true, Ordering::Relaxed)
    }

    /// Empty if the server does not tell.
    pub(crate) async fn survey(&self, client: &Client, since: Instant) -> Arc<Survey> {
        let answer = self.survey.lock().since(since);
        let ask = async || client.survey().await.map(Arc::new);
        answer
            .get_or_try_init(ask)
            .await
            .cloned()
            .unwrap_or_default()
    }

    /// All that a list of `scope` has, from one of all namespaces. Scopes may differ only in kind and namespace.
    pub(crate) async fn list(
        &self,
        client: &Client,
        scope: &Scope,
        since: Instant,
    ) -> Option<Vec<Value>> {
        let answer = {
            let mut kinds = self.kinds.lock();
            let reading = kinds.entry(scope.resource.clone()).or_default();
            if reading.answer().is_some_and(Option::is_none) {
                return None;
            }
            reading.since(since)
        };
        let ask = async || {
            let mut everywhere = scope.clone();
            (everywhere.resource.namespaced, everywhere.at_most) = (false, Some(MOST_OBJECTS));
            let listing = client.list(&everywhere, Freshness::Current).await.ok()?;
            (!listing.is_partial).then(|| listing.items.into())
        };
        let all = answer.get_or_init(ask).await.as_ref()?.iter();
        let own = all.filter(|it| it["metadata"]["namespace"] == scope.namespace.as_str());
        Some(own.cloned().collect())
    }
}

impl<T> Default for Reading<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Reading<T> {
    fn answer(&self) -> Option<&T> {
        self.0.as_ref()?.1.get()
    }

    /// The place for an answer that is asked for after `moment`.
    fn since(&mut self, moment: Instant) -> Arc<OnceCell<T>> {
        self.0.take_if(|(asked, _)| *asked <= moment);
        let begin = || (Instant::now(), Arc::default());
        self.0.get_or_insert_with(begin).1.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_answer_serves_only_those_who_began_before_it_was_asked_for() {
        let (mut reading, before) = (
            Reading::default(),
            Instant::now() - Duration::from_millis(1),
        );
        reading.since(before).set(1).unwrap();
        assert_eq!(reading.since(before).get(), Some(&1));
        assert_eq!(reading.since(Instant::now()).get(), None);
    }
}
