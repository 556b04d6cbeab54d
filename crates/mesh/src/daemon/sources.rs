//! The loop's helpers. Each waits for one slow thing, so that none can hold up a pass.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use futures::StreamExt;
use moorline_agent::Log;
use moorline_api::{Change, Client, Error, Resource, Scope, Shape};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Board, Settings};
use crate::kubeguard;
use crate::network::Endpoint;
use crate::node::NodeFacts;

/// Looking at a file's times, unlike inotify, also follows a link that is swapped.
const FILE_POLL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(10);
const NAME_LIFETIME: Duration = Duration::from_secs(30);
const LOOKUPS_AT_ONCE: usize = 16;

pub(super) async fn follow_files(settings: &Settings, board: &Board) -> Infallible {
    let stamp = |path: &Path| {
        let file = fs::metadata(path).ok()?;
        Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    };
    let key_path = settings.store.key_path();
    let mut known = None;
    loop {
        let stamps = Some((settings.file.as_deref().and_then(stamp), stamp(&key_path)));
        if std::mem::replace(&mut known, stamps) != stamps {
            board.wake.notify_one();
        }
        sleep(FILE_POLL).await;
    }
}

pub(super) async fn follow_nodes(client: &Client, own_name: &str, board: &Board) -> Infallible {
    let scope = Scope::all(&Resource::builtin("Node"), "", Shape::Lean);
    let follow = async {
        loop {
            client
                .follow(&scope, String::new(), |change| hear(change, board))
                .await;
        }
    };
    tokio::select! {
        never = follow => never,
        never = announce(client, own_name, board) => never,
    }
}

fn hear(change: Change, board: &Board) {
    let mut heard = board.heard.borrow_mut();
    let is_news = match (change, &mut heard.nodes) {
        (Change::Listed { listing, .. }, _) => {
            heard.nodes = Some(listing.items.iter().map(NodeFacts::read).collect());
            heard.api_trouble = None;
            true
        }
        // Most changes to a Node are to its status, and bring no pass.
        (Change::Put(node), Some(nodes)) => {
            let (name, facts) = NodeFacts::read(&node);
            nodes.insert(name, facts.clone()) != Some(facts)
        }
        (Change::Gone(node), Some(nodes)) => nodes.remove(&NodeFacts::read(&node).0).is_some(),
        (Change::Failing(error), _) => {
            heard.is_unauthorized = matches!(error.code(), Some(401 | 403));
            note(&mut heard.api_trouble, &error)
        }
        (Change::Put(_) | Change::Gone(_), None) => false,
    };
    if is_news {
        board.wake.notify_one();
    }
}

/// Says whether it is news. A connection fails in other words each time, which is none.
fn note(trouble: &mut Option<String>, error: &Error) -> bool {
    if trouble.is_some() && matches!(error, Error::Connection(_)) {
        return false;
    }
    let advice = if error.is_forbidden() {
        "; apply `moorline manifests`, and use its service account"
    } else {
        ""
    };
    let text = format!("{error}{advice}");
    trouble.replace(text.clone()) != Some(text)
}

/// Puts this node's annotations on its Node.
async fn announce(client: &Client, name: &str, board: &Board) -> Infallible {
    let (client, nodes) = (client.impatient(PATIENCE), Resource::builtin("Node"));
    let mut wanted = board.to_announce.subscribe();
    loop {
        let Some((uid, announcement)) = wanted.borrow_and_update().clone() else {
            board.tell(|heard| heard.announcing_trouble = None);
            let _ = wanted.changed().await;
            continue;
        };
        let patch = announcement.patch(&uid);
        match client
            .merge_patch(nodes.at("", name), &patch, "moorline-agent", Shape::Lean)
            .await
        {
            // Not left to the watch: if that runs over the mesh, a new key has just cut it off.
            Ok(reply) => board.tell(|heard| {
                let own = heard.nodes.as_mut().and_then(|nodes| nodes.get_mut(name));
                if let Some(own) = own.filter(|own| own.uid == uid) {
                    own.announcement = NodeFacts::read(&reply.object).1.announcement;
                }
            }),
            Err(error) => board.tell(|heard| {
                note(&mut heard.announcing_trouble, &error);
            }),
        }
        // Also keeps two machines that claim one Node from flooding the server.
        sleep(RETRY / 4).await;
        let _ = timeout(RETRY, wanted.changed()).await;
    }
}

/// A name that stops resolving keeps its last address.
pub(super) async fn resolve_names(board: &Board) -> Infallible {
    let mut wanted = board.names_to_resolve.subscribe();
    let mut refresh = Instant::now() + NAME_LIFETIME;
    loop {
        let mut due: BTreeSet<_> = wanted.borrow_and_update().clone();
        {
            let heard = &mut *board.heard.borrow_mut();
            heard.resolved.retain(|endpoint, _| due.contains(endpoint));
            heard.unresolved.retain(|endpoint| due.contains(endpoint));
            if Instant::now() < refresh {
                due.retain(|endpoint| !heard.resolved.contains_key(endpoint));
            } else {
                refresh = Instant::now() + NAME_LIFETIME;
            }
        }
        let mut answers = futures::stream::iter(due)
            .map(look_up)
            .buffer_unordered(LOOKUPS_AT_ONCE);
        while let Some((endpoint, addresses)) = answers.next().await {
            let heard = &mut *board.heard.borrow_mut();
            let is_news = match addresses.first() {
                None => heard.unresolved.insert(endpoint),
                // A name with several addresses stays on one, in whatever order they come.
                Some(_)
                    if heard
                        .resolved
                        .get(&endpoint)
                        .is_some_and(|old| addresses.contains(old)) =>
                {
                    heard.unresolved.remove(&endpoint)
                }
                Some(first) => {
                    heard.unresolved.remove(&endpoint);
                    heard.resolved.insert(endpoint, *first);
                    true
                }
            };
            if is_news {
                board.wake.notify_one();
            }
        }
        let _ = timeout_at(refresh.min(Instant::now() + RETRY), wanted.changed()).await;
    }
}

async fn look_up(endpoint: Endpoint) -> (Endpoint, Vec<SocketAddr>) {
    let answer = timeout(PATIENCE, tokio::net::lookup_host(endpoint.to_string())).await;
    (endpoint, answer.into_iter().flatten().flatten().collect())
}

pub(super) async fn clear_kubeguard(board: &Board, log: &Log) -> Infallible {
    let mut wanted = board.kubeguard_hosts.subscribe();
    loop {
        let hosts = wanted.borrow_and_update().clone();
        match kubeguard::remove_units(&hosts).await {
            Ok(units) => {
                units
                    .iter()
                    .for_each(|unit| log.info(format_args!("remove {unit}")));
                log.resolved("kubeguard", "nothing is left to remove");
                board.heard.borrow_mut().kubeguard_cleared = hosts;
            }
            Err(error) => log.problem("kubeguard", error),
        }
        let _ = wanted.changed().await;
    }
}
