//! Notices changes to unit files, of which systemd gives no signal.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use inotify::{EventMask, EventStream, Inotify, WatchMask};

/// Where inotify is used up, changes wait for the next resync.
pub(crate) struct Folders {
    events: Option<EventStream<Vec<u8>>>,
    wanted: BTreeSet<PathBuf>,
    /// Those that do not exist, and are tried again from time to time.
    unwatched: BTreeSet<PathBuf>,
    retry: tokio::time::Interval,
}

const RETRY: Duration = Duration::from_secs(1);

impl Folders {
    pub(crate) fn new(log: &moorline_agent::Log) -> Self {
        let events = Inotify::init().and_then(|inotify| inotify.into_event_stream(vec![0; 4096]));
        let events = events.inspect_err(|error| {
            log.warn(format_args!("files cannot be watched, so changes wait for a resync: {error}; raise fs.inotify.max_user_instances"));
        });
        let mut retry = tokio::time::interval(RETRY);
        retry.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        Self {
            events: events.ok(),
            wanted: BTreeSet::new(),
            unwatched: BTreeSet::new(),
            retry,
        }
    }

    /// Call before each look at the folders: one may have been replaced, or mounted over.
    pub(crate) fn watch(&mut self, folders: impl IntoIterator<Item = PathBuf>) {
        self.wanted.extend(folders);
        self.unwatched.clone_from(&self.wanted);
        self.add_watches();
    }

    /// Waits for a change. Dropping the future loses none.
    pub(crate) async fn changed(&mut self) {
        loop {
            let Some(events) = &mut self.events else {
                return std::future::pending().await;
            };
            tokio::select! {
                event = events.next() => match event {
                    Some(Ok(event)) => {
                        let is_hidden = event.name.is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                        if !is_hidden || event.mask.contains(EventMask::MOVED_TO) {
                            return;
                        }
                    }
                    Some(Err(_)) | None => self.events = None,
                },
                _ = self.retry.tick(), if !self.unwatched.is_empty() => if self.add_watches() {
                    return;
                },
            }
        }
    }

    /// Whether there were changes, which are then forgotten.
    pub(crate) fn take_changes(&mut self) -> bool {
        let mut any = false;
        while self.changed().now_or_never().is_some() {
            any = true;
        }
        any
    }

    /// Whether any folder has appeared.
    fn add_watches(&mut self) -> bool {
        let Some(events) = &self.events else {
            return false;
        };
        let mask = WatchMask::CREATE
            | WatchMask::CLOSE_WRITE
            | WatchMask::DELETE
            | WatchMask::MOVE
            | WatchMask::MOVE_SELF;
        let before = self.unwatched.len();
        self.unwatched
            .retain(|folder| events.watches().add(folder, mask).is_err());
        self.unwatched.len() < before
    }
}
