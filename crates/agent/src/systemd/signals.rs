//! Gathers systemd's signals. They are read at once, since an unread queue would block replies too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use zbus::{Connection, Message, MessageStream, OwnedObjectPath};

use super::{Error, Queued, SERVICE, unit};

#[derive(Debug, Default)]
pub struct Changes {
    /// The units whose state changed, or whose job ended.
    pub units: BTreeSet<String>,
    /// Whether systemd took a unit into memory, as it does for any that is merely looked at.
    pub loaded: bool,
    pub reloaded: bool,
}

#[derive(Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    news: Notify,
}

#[derive(Default)]
struct State {
    changes: Option<Changes>,
    /// By unit, the paths and results of the first jobs that ended since we queued one.
    results: BTreeMap<String, Vec<(String, String)>>,
    closed: bool,
}

const BUS: &str = "org.freedesktop.DBus";
/// Ours can be preceded by the job that it replaces.
const RESULTS_PER_UNIT: usize = 4;

/// The returned future fills the inbox until the bus goes or systemd leaves it, as in `daemon-reexec`.
pub(super) async fn listen(
    connection: &Connection,
    inbox: Arc<Inbox>,
) -> Result<impl Future<Output = ()> + use<>, Error> {
    let departures =
        format!("type='signal',sender='{BUS}',member='NameOwnerChanged',arg0='{SERVICE}'");
    let departures = MessageStream::for_match_rule(departures.as_str(), connection, None).await?;
    let reply = connection.call_method(
        Some(BUS),
        "/org/freedesktop/DBus",
        Some(BUS),
        "GetNameOwner",
        &(SERVICE,),
    );
    let owner: String = reply.await?.body().deserialize()?;
    let signals = format!("type='signal',sender='{owner}'");
    let signals = MessageStream::for_match_rule(signals.as_str(), connection, None).await?;
    Ok(async move {
        let mut messages = stream::select(departures, signals);
        while let Some(Ok(message)) = messages.next().await {
            if message
                .header()
                .member()
                .is_some_and(|member| member == "NameOwnerChanged")
            {
                break;
            }
            inbox.state().note(&message);
            inbox.news.notify_waiters();
        }
        inbox.state().closed = true;
        inbox.news.notify_waiters();
    })
}

impl Inbox {
    pub(super) async fn wait<T>(&self, look: impl Fn() -> Option<T>) -> Result<T, Error> {
        loop {
            let news = self.news.notified();
            if let Some(found) = look() {
                return Ok(found);
            }
            if self.state().closed {
                return Err(Error::Bus("the connection ended".to_owned()));
            }
            news.await;
        }
    }

    pub(super) fn take_changes(&self) -> Option<Changes> {
        self.state().changes.take()
    }

    pub(super) fn expect_job(&self, unit: &str) {
        self.state().results.insert(unit.to_owned(), Vec::new());
    }

    pub(super) fn result(&self, job: &Queued) -> Option<String> {
        let state = self.state();
        let (_, result) = state
            .results
            .get(&job.unit)?
            .iter()
            .find(|(path, _)| *path == job.path)?;
        Some(result.clone())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl State {
    fn note(&mut self, message: &Message) {
        let header = message.header();
        match header.member().map(|member| member.as_str()) {
            Some("PropertiesChanged") => {
                if let Some(unit) = header.path().and_then(|path| unit::name_at(path)) {
                    self.changes.get_or_insert_default().units.insert(unit);
                }
            }
            Some("JobRemoved") => {
                let Ok((_, path, unit, result)) =
                    message
                        .body()
                        .deserialize::<(u32, OwnedObjectPath, String, String)>()
                else {
                    return;
                };
                if let Some(results) = self
                    .results
                    .get_mut(&unit)
                    .filter(|results| results.len() < RESULTS_PER_UNIT)
                {
                    results.push((path.to_string(), result));
                }
                self.changes.get_or_insert_default().units.insert(unit);
            }
            Some("UnitNew") => self.changes.get_or_insert_default().loaded = true,
            Some("Reloading") => self.changes.get_or_insert_default().reloaded = true,
            _ => {}
        }
    }
}
