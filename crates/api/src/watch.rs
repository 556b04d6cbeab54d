//! Follows a set of objects through dropped, stalled and expired watches.

use std::time::Duration;

use moorline_json::Value;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::lines::Lines;
use crate::read::object_from;
use crate::request::{Request, parse};
use crate::{Client, Error, Freshness, Listing, Scope, Status, retry};

pub enum Change {
    /// The whole set, which replaces what was known. The list was asked for at `asked`.
    Listed {
        listing: Listing,
        asked: Instant,
    },
    Put(Value),
    /// The object was deleted, or left the set.
    Gone(Value),
    /// What is known may be out of date until the next `Listed`.
    Failing(Error),
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// The server ends each watch after this many seconds, so one that outlives it has stalled.
const WATCH_SECONDS: u64 = 10;
const STALL_MARGIN: Duration = Duration::from_secs(3);
const SHORT_WATCHES_PER_LIST: u32 = 3;
/// Between lists, for a user who may list but not watch.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

impl Client {
    /// Reports every change to `scope` after `version`, until the future is dropped. With an empty
    /// version it lists first.
    pub async fn follow(&self, scope: &Scope, mut version: String, mut report: impl FnMut(Change)) {
        let mut failures = 0;
        loop {
            let asked = Instant::now();
            if version.is_empty() {
                match self.list(scope, Freshness::Current).await {
                    Ok(listing) => {
                        version.clone_from(&listing.version);
                        report(Change::Listed { listing, asked });
                    }
                    Err(error) => report(Change::Failing(error)),
                }
            }
            if version.is_empty() {
                tokio::time::sleep(POLL_INTERVAL).await;
                continue;
            }
            let limit = Duration::from_secs(WATCH_SECONDS) + STALL_MARGIN + self.lag();
            match tokio::time::timeout(limit, self.watch(scope, &mut version, &mut report)).await {
                Ok(Err(error)) if matches!(error.code(), Some(403 | 405)) => {
                    version.clear();
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                // A cut stream resumes where it was; any other fault starts again from a list, which
                // also tells whether the server can be read at all.
                Ok(Ok(()) | Err(Error::Connection(_))) => {}
                Ok(Err(_)) | Err(_) => version.clear(),
            }
            failures = if asked.elapsed() < Duration::from_secs(1) {
                failures + 1
            } else {
                0
            };
            // Watches that are all cut at once tell nothing, yet look like quiet ones.
            if failures >= SHORT_WATCHES_PER_LIST {
                version.clear();
            }
            if failures > 0 {
                tokio::time::sleep(retry::jitter(retry::backoff(failures))).await;
            }
        }
    }

    async fn watch(
        &self,
        scope: &Scope,
        version: &mut String,
        report: &mut impl FnMut(Change),
    ) -> Result<(), Error> {
        let path = scope.path(&[
            ("watch", "true"),
            ("resourceVersion", version),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &WATCH_SECONDS.to_string()),
        ]);
        let mut lines = Lines::new(
            self.urgent()
                .open(&Request::get("watch", path, scope.shape.accept_object()))
                .await?,
        );
        while let Some(line) = lines.next().await? {
            let event: WatchEvent<'_> = parse(&line)?;
            let json = event.object.get();
            if event.kind == "ERROR" {
                let mask = |text: &str| self.mask_credentials(text);
                return Err(Status::from_object(&parse(json.as_bytes())?, mask).into());
            }
            let object = object_from(json.as_bytes(), &scope.resource, scope.shape)?;
            object["metadata"]["resourceVersion"]
                .as_str()
                .unwrap_or_default()
                .clone_into(version);
            match event.kind {
                "ADDED" | "MODIFIED" => report(Change::Put(object)),
                "DELETED" => report(Change::Gone(object)),
                _ => {}
            }
        }
        Ok(())
    }
}
