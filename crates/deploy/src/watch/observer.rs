//! Answers the judges' queries from lists and watches, opening them as they are asked for.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use moorline_api::{Change, Client, Error, Freshness, Listing, Scope};
use moorline_json::Value;
use moorline_object::{GroupKind, ObjectId, Resource, Shape};
use moorline_plan::set::shape_of;
use moorline_verdict::{Filter, Found, Query, Unknown};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::cover;
use super::cover::Cover;
use super::feed::{Changes, Feed};
use crate::site::{ByName, Site};

pub(crate) struct Observer {
    site: Site,
    subscriptions: RefCell<BTreeMap<Place, Vec<Arc<Subscription>>>>,
    /// The replies to our writes, which stand in until a watch has caught up with them.
    written: RefCell<HashMap<ObjectId, (Arc<Value>, Instant)>>,
    /// Queries that no subscription answers yet.
    wanted: RefCell<BTreeSet<Query>>,
    /// Until this is set, lists are not followed by watches: a converged set needs none.
    watching: watch::Sender<bool>,
    changed: Arc<Notify>,
    tasks: RefCell<JoinSet<()>>,
    /// Those of the subscriptions that no judge has asked for.
    guessed: RefCell<Vec<AbortHandle>>,
    /// Kinds whose objects are compared with manifests, and so are read whole and at that version.
    compared: BTreeMap<GroupKind, Resource>,
}

struct Subscription {
    cover: Cover,
    freshness: Freshness,
    feed: Mutex<Feed>,
    relist: Notify,
    changed: Arc<Notify>,
}

/// A kind, and a namespace unless it is cluster-scoped.
type Place = (GroupKind, Option<String>);

pub(super) struct Changed(BTreeMap<Place, Vec<Changes>>);

const DISCOVERY_RETRY: Duration = Duration::from_secs(2);

impl Observer {
    pub(crate) fn new(site: &Site) -> Self {
        Self {
            site: site.clone(),
            subscriptions: RefCell::default(),
            written: RefCell::default(),
            wanted: RefCell::default(),
            watching: watch::Sender::new(false),
            changed: Arc::default(),
            tasks: RefCell::default(),
            guessed: RefCell::default(),
            compared: BTreeMap::new(),
        }
    }

    pub(crate) fn reading_whole(self, resources: impl Iterator<Item = Resource>) -> Self {
        Self {
            compared: resources.map(|it| (it.group_kind(), it)).collect(),
            ..self
        }
    }

    /// Lists the release's objects of a kind, and keeps following them. A user who may not list them
    /// gets none, and reads by name.
    pub(crate) async fn list_own(
        &self,
        scope: Scope,
        freshness: Freshness,
    ) -> Result<ByName, Error> {
        let asked = Instant::now();
        let change = match self.site.client.list(&scope, freshness).await {
            Ok(listing) => Change::Listed { listing, asked },
            Err(error) if error.is_forbidden() => Change::Failing(error),
            Err(error) => return Err(error),
        };
        Ok(self.start_own(scope, freshness, change))
    }

    /// The same, from a current list that was `asked` for by the caller.
    pub(crate) fn follow_own(&self, scope: Scope, listing: Listing, asked: Instant) -> ByName {
        self.start_own(scope, Freshness::Current, Change::Listed { listing, asked })
    }

    fn start_own(&self, scope: Scope, freshness: Freshness, change: Change) -> ByName {
        let subscription = self.add(place_of(&scope), Cover::Own, freshness);
        subscription.apply(change);
        let objects = subscription.feed().objects().clone();
        self.tasks.borrow_mut().spawn(subscription.run(
            self.site.client.clone(),
            scope,
            self.watching.subscribe(),
        ));
        objects
    }

    /// For a kind that the server does not serve yet: it is listed when it is first asked about.
    pub(crate) fn expect_own(&self, scope: Scope) {
        let subscription = self.add(place_of(&scope), Cover::Own, Freshness::Current);
        let (client, watching) = (self.site.client.clone(), self.watching.subscribe());
        self.tasks.borrow_mut().spawn(async move {
            subscription.relist.notified().await;
            subscription.list(&client, &scope).await;
            subscription.run(client, scope, watching).await;
        });
    }

    pub(crate) fn note_written(&self, id: &ObjectId, object: &Arc<Value>) {
        let subscriptions = self.subscriptions.borrow();
        let own = subscriptions
            .get(&(id.kind.clone(), id.namespace.clone()))
            .into_iter()
            .flatten();
        own.filter(|subscription| subscription.cover == Cover::Own)
            .for_each(|subscription| subscription.feed().offer(object));
        self.written
            .borrow_mut()
            .insert(id.clone(), (object.clone(), Instant::now()));
    }

    pub(crate) fn find(&self, query: &Query) -> Found {
        let written = self.written_for(query);
        let Some(subscription) = self.subscription_for(query, written.as_ref()) else {
            self.wanted.borrow_mut().insert(query.clone());
            return Err(Unknown::Loading);
        };
        let mut feed = subscription.feed();
        match (feed.find(&query.filter), written) {
            (Ok(_), Some((object, at))) if feed.is_behind(&object, at) => Ok(vec![object]),
            // The reply to the write is all the proof that such a kind needs.
            (Err(Unknown::Forbidden(_)), Some((object, _)))
                if shape_of(&query.kind) == Shape::Metadata =>
            {
                Ok(vec![object])
            }
            (Err(Unknown::Loading), _) => {
                subscription.ask_for_list(&mut feed);
                Err(Unknown::Loading)
            }
            (found, _) => found,
        }
    }

    /// Opens what the queries since the last call need.
    pub(crate) fn open_wanted(&self) {
        self.open_all(self.wanted.take());
    }

    /// Lists what the judges are likely to ask for. Call it before any has asked.
    pub(crate) fn guess(&self, queries: BTreeSet<Query>) {
        self.guessed.replace(self.open_all(queries));
    }

    /// Call it before any write, since no rule may see a state from before that.
    pub(crate) fn forget_guesses(&self) {
        self.guessed.take().iter().for_each(AbortHandle::abort);
        for subscriptions in self.subscriptions.borrow_mut().values_mut() {
            subscriptions.retain(|it| it.cover == Cover::Own);
        }
    }

    fn open_all(&self, wanted: BTreeSet<Query>) -> Vec<AbortHandle> {
        let mut tasks = Vec::new();
        let mut by_place: BTreeMap<Place, Vec<&Filter>> = BTreeMap::new();
        for query in &wanted {
            by_place
                .entry(place_asked(query))
                .or_default()
                .push(&query.filter);
        }
        for (place, filters) in by_place {
            let open = self
                .subscriptions
                .borrow()
                .get(&place)
                .cloned()
                .unwrap_or_default();
            let may_list = !open
                .iter()
                .any(|subscription| subscription.feed().is_forbidden());
            let covers: Vec<&Cover> = open
                .iter()
                .map(|subscription| &subscription.cover)
                .collect();
            let chosen = cover::choose(&filters, &covers, may_list).into_iter();
            tasks.extend(chosen.map(|cover| self.open(&place, cover)));
        }
        tasks
    }

    /// Lists again whatever answers these queries and was not listed since `moment`, and says whether
    /// all of it now has been. A stalled watch looks like a quiet one, so no verdict rests on one alone.
    pub(super) fn confirm<'a>(
        &self,
        queries: impl Iterator<Item = &'a Query>,
        moment: Instant,
    ) -> bool {
        let mut confirmed = true;
        for subscription in queries
            .filter_map(|query| self.subscription_for(query, self.written_for(query).as_ref()))
        {
            let mut feed = subscription.feed();
            if !feed.is_failing() && !feed.was_listed_since(moment) {
                subscription.ask_for_list(&mut feed);
                confirmed = false;
            }
        }
        confirmed
    }

    /// Ends all watches, and gives up their copies.
    pub(super) fn into_feeds(self) -> Vec<Feed> {
        let subscriptions = self.subscriptions.take().into_values().flatten();
        Vec::from_iter(subscriptions.map(|it| std::mem::take(&mut *it.feed())))
    }

    pub(super) fn is_listing(&self) -> bool {
        self.subscriptions
            .borrow()
            .values()
            .flatten()
            .any(|subscription| subscription.feed().listing)
    }

    pub(crate) fn start_watching(&self) {
        self.watching
            .send_if_modified(|watching| !std::mem::replace(watching, true));
    }

    pub(crate) async fn change(&self) {
        self.changed.notified().await;
    }

    pub(super) fn take_changes(&self) -> Changed {
        let subscriptions = self.subscriptions.borrow();
        let by_place = subscriptions.iter().filter_map(|(place, subscriptions)| {
            let changes = subscriptions
                .iter()
                .map(|subscription| std::mem::take(&mut subscription.feed().changes));
            let changes: Vec<Changes> = changes.filter(|changes| !changes.is_empty()).collect();
            (!changes.is_empty()).then(|| (place.clone(), changes))
        });
        Changed(by_place.collect())
    }

    fn written_for(&self, query: &Query) -> Option<(Arc<Value>, Instant)> {
        let Filter::Name(name) = &query.filter else {
            return None;
        };
        let id = ObjectId::new(query.kind.clone(), name.clone(), query.namespace.clone());
        self.written.borrow().get(&id).cloned()
    }

    fn subscription_for(
        &self,
        query: &Query,
        written: Option<&(Arc<Value>, Instant)>,
    ) -> Option<Arc<Subscription>> {
        let subscriptions = self.subscriptions.borrow();
        let answers = |subscription: &&Arc<Subscription>| {
            let feed = subscription.feed();
            match (&subscription.cover, &query.filter) {
                // An object that is missing here may have lost only its label, so it is sought by name.
                (Cover::Own, Filter::Name(_)) => match feed.find(&query.filter) {
                    Ok(found) => {
                        !found.is_empty()
                            || written.is_some_and(|(object, at)| feed.is_behind(object, *at))
                    }
                    Err(Unknown::Forbidden(_)) => {
                        written.is_some() && shape_of(&query.kind) == Shape::Metadata
                    }
                    Err(_) => true,
                },
                (Cover::AnyName, _) if feed.is_forbidden() => false,
                (cover, filter) => cover.answers(filter),
            }
        };
        subscriptions
            .get(&place_asked(query))?
            .iter()
            .find(answers)
            .cloned()
    }

    fn add(&self, place: Place, cover: Cover, freshness: Freshness) -> Arc<Subscription> {
        let subscription = Arc::new(Subscription {
            cover,
            freshness,
            feed: Mutex::default(),
            relist: Notify::new(),
            changed: self.changed.clone(),
        });
        self.subscriptions
            .borrow_mut()
            .entry(place)
            .or_default()
            .push(subscription.clone());
        subscription
    }

    fn open(&self, place: &Place, cover: Cover) -> AbortHandle {
        // An object is judged from a current list. What belongs to it only has to agree with that, and
        // may come from the server's cache, which is far cheaper among other people's pods.
        let freshness = match cover {
            Cover::Label(..) | Cover::All => Freshness::Cached,
            Cover::Own | Cover::Name(_) | Cover::Whole(_) | Cover::AnyName => Freshness::Current,
        };
        let subscription = self.add(place.clone(), cover, freshness);
        subscription.feed().listing = true;
        let (site, kind, watching) = (
            self.site.clone(),
            place.0.clone(),
            self.watching.subscribe(),
        );
        // What lies beneath a cluster-scoped object is sought in the home namespace.
        let namespace = place.1.clone().unwrap_or_else(|| site.home().to_owned());
        let compared = self.compared.get(&kind).cloned();
        let shape = compared.as_ref().map_or(shape_of(&kind), |_| Shape::Full);
        self.tasks.borrow_mut().spawn(async move {
            let resource = loop {
                if let Some(resource) = compared {
                    break resource;
                }
                match site.catalog.find(&kind).await {
                    Ok(Some(resource)) => break resource,
                    Ok(None) => subscription.apply(Change::Listed {
                        listing: Listing::default(),
                        asked: Instant::now(),
                    }),
                    Err(error) => subscription.apply(Change::Failing(error)),
                }
                tokio::time::sleep(DISCOVERY_RETRY).await;
            };
            let mut scope = Scope {
                labels: subscription.cover.label_selector(),
                ..Scope::all(&resource, &namespace, Shape::Lean)
            };
            match &subscription.cover {
                Cover::Name(name) => (scope.name, scope.shape) = (Some(name.clone()), shape),
                Cover::Whole(name) => (scope.name, scope.shape) = (Some(name.clone()), Shape::Full),
                Cover::AnyName => scope.shape = shape,
                _ if kind.is("", "Event") => "type=Warning".clone_into(&mut scope.fields),
                _ => {}
            }
            subscription.list(&site.client, &scope).await;
            subscription.run(site.client, scope, watching).await;
        })
    }
}

fn place_of(scope: &Scope) -> Place {
    let namespace = scope.resource.namespaced.then(|| scope.namespace.clone());
    (scope.resource.group_kind(), namespace)
}

fn place_asked(query: &Query) -> Place {
    (query.kind.clone(), query.namespace.clone())
}

impl Subscription {
    /// Follows the feed from its first list on.
    async fn run(
        self: Arc<Self>,
        client: Client,
        scope: Scope,
        mut watching: watch::Receiver<bool>,
    ) {
        while !self.feed().is_forbidden() {
            let follow = async {
                let _ = watching.wait_for(|watching| *watching).await;
                let version = self.feed().resume_version();
                client
                    .follow(&scope, version, |change| self.apply(change))
                    .await;
            };
            tokio::select! {
                () = follow => {}
                () = self.relist.notified() => self.list(&client, &scope).await,
            }
        }
    }

    async fn list(&self, client: &Client, scope: &Scope) {
        let asked = Instant::now();
        self.apply(
            client
                .list_again(scope, self.freshness, |name, version| {
                    self.feed().has(name, version)
                })
                .await
                .map_or_else(Change::Failing, |listing| Change::Listed { listing, asked }),
        );
    }

    fn ask_for_list(&self, feed: &mut Feed) {
        if !std::mem::replace(&mut feed.listing, true) {
            self.relist.notify_one();
        }
    }

    fn apply(&self, change: Change) {
        self.feed().apply(change);
        self.changed.notify_one();
    }

    fn feed(&self) -> MutexGuard<'_, Feed> {
        self.feed.lock()
    }
}

impl Changed {
    pub(super) fn affects(&self, query: &Query) -> bool {
        self.0
            .get(&place_asked(query))
            .is_some_and(|changes| changes.iter().any(|changes| changes.affect(&query.filter)))
    }
}
