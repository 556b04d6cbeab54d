//! `mesh down`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use moorline_agent::StateError;

use crate::error::{Doing, Error};
use crate::firewall::TABLE;
use crate::host::{Host, nft};
use crate::layout::{BRIDGE, CNI_NETWORK, DEVICE};
use crate::store::{
    self, CNI_FOLDER, DAEMON_LOCK, REMARKS, RUN_FOLDER, Store, TUNNEL_LOCK, TUNNEL_SOCKET,
};

/// Where the host-local plugin records which addresses pods have.
const LEASES: &str = "/var/lib/cni/networks";

/// What was removed, and what could not be.
#[derive(Debug, Default)]
pub struct Teardown {
    pub removed: Vec<String>,
    pub errors: Vec<Error>,
}

/// Goes on after an error. The members and the key go only if all else went, so that it can be run again.
pub async fn down(store: &Store, keep_key: bool) -> Result<Teardown, Error> {
    let _lock = store::take_lock(DAEMON_LOCK).await.map_err(|error| match error {
        Error::State(StateError::Locked(_)) => Error::Refused(
            "`moorline mesh up` or `moorline agent --mesh` is running, and would restore the mesh; stop it first".to_owned(),
        ),
        other => other,
    })?;
    // A damaged file must not keep the mesh from being removed.
    let stored = store.members().load().ok().flatten();
    let cni_folder = stored.map_or(PathBuf::from(CNI_FOLDER), |stored| stored.cni_folder);
    let host = Host::open(&cni_folder)?;
    let mut teardown = Teardown::default();

    teardown.file(&store::cni_path(&cni_folder));
    let device =
        async { Ok(host.device().await?.is_some() && host.routing.remove_link(DEVICE).await?) };
    teardown.note(DEVICE, device.await);
    teardown.note("the tunnel", tunnel_ended().await.map(|()| false));
    teardown.note(BRIDGE, host.routing.remove_link(BRIDGE).await);
    match host.routing.routes().await {
        Ok(routes) => {
            for route in routes {
                teardown.note(
                    format!("the {route}"),
                    host.routing.remove_route(route).await.map(|()| true),
                );
            }
        }
        Err(error) => teardown.errors.push(error),
    }
    if nft::list().await.is_some() {
        teardown.note(
            format!("the nftables table {TABLE}"),
            nft::remove().await.map(|()| true),
        );
    }
    let leases = Path::new(LEASES).join(CNI_NETWORK);
    if leases.exists() {
        let removed =
            fs::remove_dir_all(&leases).doing(format_args!("remove {}", leases.display()));
        teardown.note(leases.display(), removed.map(|()| true));
    }
    if teardown.errors.is_empty() {
        teardown.file(&store.members_path());
        if !keep_key {
            teardown.file(&store.key_path());
        }
        for file in [TUNNEL_SOCKET, TUNNEL_LOCK, REMARKS, DAEMON_LOCK] {
            teardown.note(file, store::remove_file(file).map(|_| false));
        }
        // Only if they are empty: the other jobs keep files there too.
        let _ = (fs::remove_dir(RUN_FOLDER), fs::remove_dir(store.folder()));
    }
    Ok(teardown)
}

impl Teardown {
    fn file(&mut self, path: &Path) {
        self.note(path.display(), store::remove_file(path));
    }

    fn note(&mut self, what: impl ToString, existed: Result<bool, Error>) {
        match existed {
            Ok(existed) => self.removed.extend(existed.then(|| what.to_string())),
            Err(error) => self.errors.push(error),
        }
    }
}

/// The tunnel ends by itself when its device goes.
async fn tunnel_ended() -> Result<(), Error> {
    for _ in 0..400 {
        if !store::is_locked(TUNNEL_LOCK)? {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Err(Error::Refused(
        "`moorline mesh tunnel` is still running; stop it, and run this again".to_owned(),
    ))
}
