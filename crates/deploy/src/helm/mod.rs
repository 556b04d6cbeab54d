//! Helm's own records of a release: reading them, putting them out of its reach, and giving them back.
//!
//! Of a release that we hold, Helm sees one record, a marker, on which `upgrade` and `uninstall` fail. The others keep
//! their names and content under another owner.

mod encoding;

use std::cmp::Reverse;

use moorline_api::{Error, Freshness, Mode, Scope};
use moorline_json::{Value, json};
use moorline_object::{FIELD_MANAGER, Fields, Resource, Shape};

use crate::site::Site;

pub(crate) use encoding::{decode, documents, record};

/// Starts the description of a revision that was handed back, and is followed by what its templates were told.
pub(crate) const HANDED_BACK: &str = "Handed back by Moorline, as rendered for revision ";
const RETIRED: &str = "helm-retired";
const MARKER: &str = "moorline.dev/marker";
const WAY_BACK: &str = "Moorline holds this release; `moorline hand-back` returns it to Helm";

/// The metadata of the Secrets, newest first.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Records(Vec<Value>);

pub(crate) fn version(record: &Value) -> u64 {
    record.label("version").parse().unwrap_or(0)
}

fn is_marker(record: &Value) -> bool {
    !record.label(MARKER).is_empty()
}

impl Records {
    /// Those of the release that has the site's name.
    pub(crate) async fn list(site: &Site) -> Result<Self, Error> {
        let scope = Scope {
            labels: format!("name={},owner in (helm,{RETIRED})", site.release.name),
            ..Scope::all(&Resource::builtin("Secret"), site.home(), Shape::Metadata)
        };
        let mut all = site.client.list(&scope, Freshness::Current).await?.items;
        all.sort_by_key(|record| Reverse(version(record)));
        Ok(Self(all))
    }

    /// The revisions that Helm sees, newest first.
    pub(crate) fn visible(&self) -> impl Iterator<Item = &Value> {
        self.revisions().filter(|it| it.label("owner") == "helm")
    }

    fn revisions(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|it| !is_marker(it))
    }

    /// The number after Helm's own.
    pub(crate) fn next_version(&self) -> u64 {
        self.revisions().next().map_or(0, version).saturating_add(1)
    }

    /// The marker comes first, so that Helm never takes the name for free.
    pub(crate) async fn retire(&self, site: &Site) -> Result<(), Error> {
        if !self.0.first().is_some_and(is_marker) {
            // Helm gives up on a hook of an unknown kind before it changes anything, and prints its path.
            let hook = json!({
                "name": "moorline", "kind": "HeldByMoorline", "path": format!("({WAY_BACK})"), "events": ["pre-delete"],
                "manifest": "{\"apiVersion\": \"moorline.dev/v1\", \"kind\": \"HeldByMoorline\", \"metadata\": {\"name\": \"moorline\"}}",
            });
            let marker = json!({
                "name": site.release.name, "namespace": site.home(), "version": self.next_version(),
                "info": {"status": "unknown", "description": WAY_BACK, "last_deployed": site.client.server_time().to_string()},
                "chart": {"metadata": {"apiVersion": "v2", "name": "held-by-moorline", "version": "0.0.0"}},
                "hooks": [hook],
            });
            let mut secret = record(&marker);
            secret["metadata"]["labels"][MARKER] = "true".into();
            match self.store(site, &secret).await {
                // A release that was never Helm's needs no room for one more Secret.
                Err(error) if self.0.is_empty() => site.session.warn(format!(
                    "Helm is not kept from changing this release, since its marker could not be stored: {error}"
                )),
                stored => stored?,
            }
        }
        for record in Vec::from_iter(self.visible()).into_iter().rev() {
            set_owner(site, record, RETIRED).await?;
        }
        if self.visible().next().is_some() {
            site.session.notice(format!(
                "Took over release {}. Helm refuses to change it, until `moorline hand-back`",
                site.release.name
            ));
        }
        Ok(())
    }

    /// Makes `release` Helm's deployed revision, after all that it had.
    pub(crate) async fn restore(&self, site: &Site, release: &Value) -> Result<(), Error> {
        self.store(site, &record(release)).await?;
        for earlier in self.revisions() {
            let deployed = match earlier.label("status") {
                "deployed" => read(site, earlier).await?,
                _ => None,
            };
            match deployed {
                Some(mut deployed) => {
                    deployed["info"]["status"] = "superseded".into();
                    self.store(site, &record(&deployed)).await?;
                }
                None => set_owner(site, earlier, "helm").await?,
            }
        }
        let is_replaced = |it: &Value| release["version"] == version(it);
        delete(
            site,
            self.0.iter().filter(|it| is_marker(it) && !is_replaced(it)),
        )
        .await
    }

    /// For an uninstall. What Helm sees as its own stays.
    pub(crate) async fn delete_retired(&self, site: &Site) -> Result<(), Error> {
        let retired = self
            .0
            .iter()
            .filter(|it| is_marker(it) || it.label("owner") == RETIRED);
        delete(site, retired.rev()).await
    }

    async fn store(&self, site: &Site, secret: &Value) -> Result<(), Error> {
        let secrets = Resource::builtin("Secret");
        let (client, at) = (&site.client, secrets.at(site.home(), secret.name()));
        match self.0.iter().any(|it| it.name() == secret.name()) {
            true => {
                client
                    .replace(at, secret, Mode::Real, Shape::Metadata)
                    .await
            }
            false => client.create(at, secret, Mode::Real, Shape::Metadata).await,
        }
        .map(drop)
    }
}

/// The release in a record; `None` if that is gone or damaged.
pub(crate) async fn read(site: &Site, record: &Value) -> Result<Option<Value>, Error> {
    let secrets = Resource::builtin("Secret");
    let secret = site
        .client
        .get(secrets.at(site.home(), record.name()), Shape::Lean)
        .await?;
    Ok(secret.as_ref().and_then(decode))
}

async fn set_owner(site: &Site, record: &Value, owner: &str) -> Result<(), Error> {
    let (secrets, patch) = (
        Resource::builtin("Secret"),
        json!({"metadata": {"labels": {"owner": owner}}}),
    );
    let at = secrets.at(site.home(), record.name());
    site.client
        .merge_patch(at, &patch, FIELD_MANAGER, Shape::Metadata)
        .await
        .map(drop)
}

async fn delete(site: &Site, records: impl Iterator<Item = &Value>) -> Result<(), Error> {
    let secrets = Resource::builtin("Secret");
    for record in records {
        site.client
            .delete(secrets.at(site.home(), record.name()), record.uid())
            .await?;
    }
    Ok(())
}
