//! Finds out how the server serves a kind, asking only about the groups that are needed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use moorline_api::{Client, Error};
use moorline_object::{GroupKind, Resource, kinds};
use moorline_plan::record::Record;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

#[derive(Clone)]
pub(crate) struct Catalog {
    client: Client,
    by_api_version: Arc<Mutex<BTreeMap<String, Listing>>>,
    version: Arc<OnceCell<(u32, u32)>>,
}

/// Those who ask at the same moment share one request.
type Listing = Arc<OnceCell<Arc<[Resource]>>>;

/// An aggregated API that is down answers 503 for as long as it is asked.
const CUSTOM_GROUP_PATIENCE: Duration = Duration::from_secs(30);

impl Catalog {
    pub(crate) fn new(client: &Client) -> Self {
        Self {
            client: client.clone(),
            by_api_version: Arc::default(),
            version: Arc::default(),
        }
    }

    pub(crate) fn through(&self, client: &Client) -> Self {
        Self {
            client: client.clone(),
            ..self.clone()
        }
    }

    pub(crate) async fn server_version(&self) -> Result<(u32, u32), Error> {
        self.version
            .get_or_try_init(|| self.client.server_version())
            .await
            .copied()
    }

    /// Asks again if one of `wanted` is not known, since a CRD may have come meanwhile.
    pub(crate) async fn resources(
        &self,
        api_version: &str,
        wanted: &[&str],
    ) -> Result<Arc<[Resource]>, Error> {
        let listing = {
            let mut all = self.by_api_version.lock();
            let listing = all.entry(api_version.to_owned()).or_default();
            let lacks = |known: &Arc<[Resource]>| {
                wanted
                    .iter()
                    .any(|kind| known.iter().all(|it| it.kind != *kind))
            };
            if listing.get().is_some_and(lacks) {
                *listing = Listing::default();
            }
            listing.clone()
        };
        let client = match api_version.split_once('/') {
            Some((group, _)) if kinds::is_custom(group) => {
                &self.client.impatient(CUSTOM_GROUP_PATIENCE)
            }
            _ => &self.client,
        };
        let ask = async || Ok(client.resources(api_version).await?.into());
        listing.get_or_try_init(ask).await.cloned()
    }

    /// Asks about the built-in ones ahead of need. A failure is left to whoever needs the answer.
    pub(crate) async fn expect(&self, api_versions: BTreeSet<String>) {
        let is_built_in = |it: &&String| {
            it.split_once('/')
                .is_none_or(|(group, _)| !kinds::is_custom(group))
        };
        let built_in = api_versions.iter().filter(is_built_in);
        join_all(built_in.map(|it| self.resources(it, &[]))).await;
    }

    /// The same, at the usual versions of what a release holds.
    pub(crate) async fn expect_held(&self, record: &Record) {
        let kinds = BTreeSet::from_iter(record.objects.iter().map(|it| (&it.group, &it.kind)));
        let usual = |(group, kind): (&String, &String)| {
            let known = Resource::well_known(group, kind);
            known
                .unwrap_or_else(|| Resource::namespaced(group, "v1", kind, ""))
                .api_version()
        };
        self.expect(kinds.into_iter().map(usual).collect()).await;
    }

    /// The kind at any version; `None` if the server does not serve it.
    pub(crate) async fn find(&self, kind: &GroupKind) -> Result<Option<Resource>, Error> {
        if let Some(resource) = Resource::well_known(&kind.group, &kind.kind) {
            return Ok(Some(resource));
        }
        for api_version in self.client.versions(&kind.group).await? {
            if let Some(resource) = self
                .resources(&api_version, &[&kind.kind])
                .await?
                .iter()
                .find(|resource| resource.kind == kind.kind)
            {
                return Ok(Some(resource.clone()));
            }
        }
        Ok(None)
    }
}
