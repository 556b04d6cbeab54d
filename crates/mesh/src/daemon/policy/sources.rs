//! Follows what NetworkPolicy is compiled from. While there is no policy, that is the policies alone.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use moorline_api::{Change, Client, Resource, Scope, Shape};
use moorline_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use crate::daemon::post;
use crate::host::routing::Routing;
use crate::policy::{Id, Labels, Pod, Policy, Sandboxes, Scanner, labels};

const LIVE_PODS: &str = "spec.hostNetwork=false,status.phase!=Succeeded,status.phase!=Failed";
/// A new pod's packets are dropped until its record is seen.
const RECORD_POLL: Duration = Duration::from_millis(25);
/// A record is written just after it appears, and a link can go before its record.
const RESCANS: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];

#[derive(Default)]
pub(super) struct Sources {
    pub policies: RefCell<Source<BTreeMap<Id, Policy>>>,
    pub namespaces: RefCell<Source<BTreeMap<Id, Labels>>>,
    pub pods: RefCell<Source<BTreeMap<Id, Pod>>>,
    pub sandboxes: RefCell<Source<Sandboxes>>,
    pub has_news: Cell<bool>,
    pub wake: Notify,
    pub has_policies: watch::Sender<bool>,
}

#[derive(Default)]
pub(super) struct Source<T> {
    /// `None` until it has been read.
    pub known: Option<T>,
    pub trouble: Option<Trouble>,
}

#[derive(Clone)]
pub(super) struct Trouble {
    pub text: String,
    /// Unlike an outage, this does not pass by itself.
    pub is_lasting: bool,
}

impl Sources {
    pub(super) async fn follow(&self, client: &Client) -> Infallible {
        // As if they had no namespaces, which gives the path to those of all.
        let policies = Resource::cluster_scoped("networking.k8s.io", "v1", "NetworkPolicy");
        let policies = Scope::all(&policies, "", Shape::Lean);
        let namespaces = Scope::all(&Resource::builtin("Namespace"), "", Shape::Metadata);
        let pods = Scope {
            fields: LIVE_PODS.to_owned(),
            trim: Pod::trim,
            ..Scope::all(&Resource::cluster_scoped("", "v1", "Pod"), "", Shape::Lean)
        };
        let the_rest = async {
            let mut has_policies = self.has_policies.subscribe();
            loop {
                let _ = has_policies.wait_for(|has| *has).await.map(drop);
                tokio::select! {
                    never = self.mirror(client, &namespaces, &self.namespaces, |it| Some(labels(it))) => match never {},
                    never = self.mirror(client, &pods, &self.pods, Pod::read) => match never {},
                    never = self.follow_sandboxes() => match never {},
                    _ = has_policies.wait_for(|has| !*has) => {}
                }
                self.namespaces.take();
                self.pods.take();
                self.sandboxes.take();
                self.tell();
            }
        };
        tokio::select! {
            never = self.mirror(client, &policies, &self.policies, |it| Some(Policy::read(it))) => never,
            never = the_rest => never,
        }
    }

    pub(super) fn troubles(&self) -> Vec<Trouble> {
        let troubles = [
            self.policies.borrow().trouble.clone(),
            self.namespaces.borrow().trouble.clone(),
            self.pods.borrow().trouble.clone(),
            self.sandboxes.borrow().trouble.clone(),
        ];
        troubles.into_iter().flatten().collect()
    }

    pub(super) fn tell(&self) {
        let policies = &self.policies.borrow().known;
        let has_policies = policies.as_ref().is_some_and(|known| !known.is_empty());
        post(&self.has_policies, has_policies);
        self.has_news.set(true);
        self.wake.notify_one();
    }

    async fn mirror<T: Clone + PartialEq>(
        &self,
        client: &Client,
        scope: &Scope,
        source: &RefCell<Source<BTreeMap<Id, T>>>,
        read: fn(&Value) -> Option<T>,
    ) -> Infallible {
        loop {
            let hear = |change| {
                let is_news = source.borrow_mut().hear(change, scope, read);
                if is_news {
                    self.tell();
                }
            };
            client.follow(scope, String::new(), hear).await;
        }
    }

    async fn follow_sandboxes(&self) -> Infallible {
        let (mut scanner, mut stamp, mut due) = (Scanner::default(), None, Instant::now());
        loop {
            let has_changed = std::mem::replace(&mut stamp, Scanner::stamp()) != stamp;
            if has_changed || Instant::now() >= due {
                due = Instant::now() + RESCANS[usize::from(!has_changed)];
                let found = async { scanner.scan(&Routing::open()?).await }.await;
                let source = &mut *self.sandboxes.borrow_mut();
                let trouble = found.as_ref().err().map(|error| Trouble {
                    text: error.to_string(),
                    is_lasting: true,
                });
                let mut is_news = trouble.is_some() != source.trouble.is_some();
                source.trouble = trouble;
                if let Ok(found) = found {
                    is_news |= source.known.replace(found) != source.known;
                }
                if is_news {
                    self.tell();
                }
            }
            sleep(RECORD_POLL).await;
        }
    }
}

impl<T: Clone + PartialEq> Source<BTreeMap<Id, T>> {
    /// Says whether it is news, which most changes to a pod are not.
    fn hear(&mut self, change: Change, scope: &Scope, read: fn(&Value) -> Option<T>) -> bool {
        match (change, &mut self.known) {
            (Change::Listed { listing, .. }, _) => {
                let entry = |object: &Value| Some((Id::of(object), read(object)?));
                self.known = Some(listing.items.iter().filter_map(entry).collect());
                self.trouble = None;
                true
            }
            (Change::Put(object), Some(known)) => match read(&object) {
                Some(new) => known.insert(Id::of(&object), new.clone()) != Some(new),
                None => known.remove(&Id::of(&object)).is_some(),
            },
            (Change::Gone(object), Some(known)) => known.remove(&Id::of(&object)).is_some(),
            (Change::Failing(error), _) => {
                let is_lasting = matches!(error.code(), Some(401 | 403));
                // A connection fails in other words each time, which is no news.
                let is_news = (self.trouble.as_ref()).is_none_or(|it| it.is_lasting != is_lasting);
                if is_news {
                    let advice = match is_lasting {
                        true => "; apply `moorline manifests --network-policy`",
                        false => "",
                    };
                    let text = format!("cannot read {}: {error}{advice}", scope.resource.plural);
                    self.trouble = Some(Trouble { text, is_lasting });
                }
                is_news
            }
            (Change::Put(_) | Change::Gone(_), None) => false,
        }
    }
}
