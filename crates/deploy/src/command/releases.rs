//! `list` and `history`, which read only records.

use std::collections::BTreeSet;

use futures::future::{join_all, join3, try_join, try_join_all};
use moorline_api::{Freshness, Scope};
use moorline_json::Value;
use moorline_object::{Fields, GroupKind, Resource, Shape, kinds};
use moorline_plan::merge::diff;
use moorline_plan::record::Record;
use moorline_plan::{Fault, FaultClass, Membership, Release, Settings, Target};

use super::stop::Stop;
use super::supervisor::{Supervisor, release_names};
use crate::site::{Site, failed_to};
use crate::store::Store;
use crate::{
    History, ReleaseState, ReleaseSummary, Releases, RevisionSummary, Session, secrets, site,
};

/// With `only`, just that revision, and its manifests.
pub async fn history(
    target: &Target,
    only: Option<u64>,
    session: &Session,
) -> Result<History, Fault> {
    let settings = Settings::default();
    let mut supervisor = Supervisor::new(&settings, session);
    let read = async {
        let site = supervisor.connect_to_release(target).await?;
        let store = supervisor.run(existing_record(&site)).await?;
        let all = &store.record().revisions;
        let shown = all
            .iter()
            .filter(|it| only.is_none_or(|number| number == it.number));
        let revisions: Vec<_> = shown.map(RevisionSummary::of).collect();
        let manifests = match only {
            Some(number) => Some(
                supervisor
                    .run(masked_manifests(&site, &store, number))
                    .await?,
            ),
            None => None,
        };
        Ok(History {
            revisions,
            manifests,
            context: site.context,
            release: site.release.name,
        })
    };
    read.await.map_err(Stop::into_fault)
}

async fn masked_manifests(site: &Site, store: &Store, number: u64) -> Result<Vec<Value>, Stop> {
    let revision = store.record().revision(number).ok_or_else(|| {
        let fault = Fault::new(
            FaultClass::Configuration,
            format!("The release has no revision {number}"),
        );
        fault.advise("Without --revision, `history` lists those that it has.")
    })?;
    let mut manifests = store.manifests(site, revision).await?;
    let names = manifests.iter().map(Fields::name).collect();
    site.session
        .learn_secrets(manifests.iter().filter(|it| it["kind"] == "Secret"), &names);
    let named = manifests.iter().map(|manifest| {
        let namespace = manifest["metadata"]["namespace"]
            .as_str()
            .unwrap_or(site.home());
        secrets::named_in(site, namespace, [manifest].into_iter())
    });
    join3(
        join_all(named),
        secrets::of_releases(site, site.home()),
        secrets::of_history(site),
    )
    .await;
    manifests.iter_mut().for_each(diff::hide_secret);
    Ok(site.session.masked(manifests))
}

/// The releases of all namespaces, or of the target's. An empty one stands for the context's own.
pub async fn list(
    target: &Target,
    all_namespaces: bool,
    session: &Session,
) -> Result<Releases, Fault> {
    let mut target = target.clone();
    if target.namespace.is_empty() {
        site::resolve(&target)?
            .namespace()
            .clone_into(&mut target.namespace);
    }
    let site = &Site::connect(&target, session, all_namespaces).await?;
    let namespace = (!all_namespaces).then_some(target.namespace);
    let found = Store::releases(&site.client, namespace.as_deref()).await;
    let found = found.map_err(|error| failed_to("list the releases' records", &error))?;
    let mut releases = join_all(found.into_iter().map(|release| summary(site, release))).await;
    releases.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(Releases {
        context: site.context.clone(),
        namespace,
        releases,
    })
}

/// A release that a project has deployed.
pub struct Member {
    pub target: Target,
    pub needs: Vec<String>,
}

/// The releases that this project has deployed in this environment, but for the `listed` ones. Who may
/// not look in all namespaces learns of those in the listed ones' and in `further` ones.
pub async fn members(
    project: &Membership,
    (listed, further): (&[&Target], &[&str]),
    session: &Session,
) -> Result<Vec<Member>, Fault> {
    let site = &anywhere(session).await?;
    let found = match Store::of_project(&site.client, None, &project.name).await {
        Err(error) if error.is_forbidden() => {
            let homes = listed
                .iter()
                .map(|it| it.namespace.as_str())
                .chain(further.iter().copied());
            let within =
                async |home: &str| match Store::of_project(&site.client, Some(home), &project.name)
                    .await
                {
                    // Where a release is to be removed, not knowing must not pass for its absence.
                    Err(error) if error.is_forbidden() && !further.contains(&home) => {
                        Ok(Vec::new())
                    }
                    found => found,
                };
            try_join_all(BTreeSet::from_iter(homes).into_iter().map(within))
                .await
                .map(|all| all.concat())
        }
        found => found,
    };
    let found = found.map_err(|error| failed_to("list the project's releases", &error))?;
    let is_listed = |it: &Release| {
        let is_it = |target: &&Target| {
            (target.release.as_ref(), &target.namespace, target.global)
                == (Some(&it.name), &it.home, it.global)
        };
        listed.iter().any(is_it)
    };
    let member = async |release: Release| {
        let mut site = site.clone();
        site.release = release;
        let store = readable_record(&site).await?;
        let own = store
            .record()
            .project
            .clone()
            .filter(|_| !is_uninstalled(store.record()));
        let Release {
            name, home, global, ..
        } = site.release;
        let target = Target {
            namespace: home,
            global,
            release: Some(name),
            ..Target::default()
        };
        Ok::<_, Fault>(
            own.filter(|it| it.environment == project.environment)
                .map(|it| Member {
                    target,
                    needs: it.needs,
                }),
        )
    };
    let members = try_join_all(found.into_iter().filter(|it| !is_listed(it)).map(member)).await?;
    Ok(members.into_iter().flatten().collect())
}

/// Why a release of this name may be there though [`members`] does not have it.
pub async fn namesake(
    name: &str,
    namespace: Option<&str>,
    session: &Session,
) -> Result<Option<String>, Fault> {
    let site = &anywhere(session).await?;
    let secrets = Resource {
        namespaced: namespace.is_some(),
        ..Resource::builtin("Secret")
    };
    let scope = Scope {
        labels: format!("owner=helm,name={name},status!=uninstalled"),
        ..Scope::all(&secrets, namespace.unwrap_or_default(), Shape::Metadata)
    };
    let (of_helm, own) = match try_join(
        site.client.list(&scope, Freshness::Current),
        Store::releases(&site.client, namespace),
    )
    .await
    {
        Err(error) if error.is_forbidden() => {
            return Ok(Some(
                "you may not look in every namespace; give remove its namespace".to_owned(),
            ));
        }
        found => found.map_err(|error| failed_to("list the releases' records", &error))?,
    };
    if let Some(record) = of_helm.items.first() {
        return Ok(Some(format!(
            "Helm has it in namespace {}; `helm uninstall` removes it",
            record["metadata"]["namespace"].text()
        )));
    }
    let own = join_all(
        own.into_iter()
            .filter(|it| it.name == name)
            .map(|it| summary(site, it)),
    )
    .await;
    let installed = own.iter().find(|it| it.state != ReleaseState::Uninstalled);
    Ok(installed.map(|it| format!("it is in namespace {}, but not as a part of this project and environment; `moorline uninstall` removes it", it.namespace)))
}

/// For questions that concern no one namespace.
async fn anywhere(session: &Session) -> Result<Site, Fault> {
    let target = Target {
        namespace: "default".to_owned(),
        ..Target::default()
    };
    Site::connect(&target, session, true).await
}

/// One damaged record must not hide the others.
async fn summary(site: &Site, release: Release) -> ReleaseSummary {
    let mut site = site.clone();
    site.release = release;
    let store = readable_record(&site).await;
    let record = store.as_ref().map(Store::record);
    let latest = record.ok().and_then(|record| record.revisions.last());
    let state = match record {
        Ok(record) if is_uninstalled(record) => ReleaseState::Uninstalled,
        Ok(record) if record.uninstalling => ReleaseState::Uninstalling,
        Ok(_) => ReleaseState::Installed,
        Err(fault) => {
            site.session
                .warn(format!("In namespace {}: {}", site.home(), fault.message));
            ReleaseState::Unreadable
        }
    };
    let Release {
        name, home, global, ..
    } = site.release;
    ReleaseSummary {
        name,
        namespace: home,
        global,
        state,
        latest: latest.map(RevisionSummary::of),
    }
}

/// Whether only what an uninstall kept is left.
fn is_uninstalled(record: &Record) -> bool {
    let mut kinds = record
        .objects
        .iter()
        .map(|held| GroupKind::new(&held.group, &held.kind));
    record.uninstalling
        && record.revisions.is_empty()
        && !kinds.any(|kind| kinds::is_workload(&kind))
}

/// The record of a release that has been deployed.
pub(super) async fn existing_record(site: &Site) -> Result<Store, Stop> {
    let store = readable_record(site).await?;
    match store.record().revisions.is_empty() {
        true => Err(no_such_release(site).await.into()),
        false => Ok(store),
    }
}

pub(super) async fn readable_record(site: &Site) -> Result<Store, Fault> {
    let store = Store::load(site).await?;
    match store.denied() {
        Some(error) => Err(failed_to("read the release's record", error)),
        None => Ok(store),
    }
}

pub(super) async fn no_such_release(site: &Site) -> Fault {
    let (name, names) = (&site.release.name, release_names(site).await);
    let advice = match names.as_slice() {
        [] => "Check the namespace and the context; a cluster-scoped release needs --global."
            .to_owned(),
        _ if names.contains(name) => {
            "It was uninstalled. Its record holds only what was kept.".to_owned()
        }
        names => format!("Name one of these with --release: {}.", names.join(", ")),
    };
    let message = format!("There is no release {name} in namespace {}", site.home());
    Fault::new(FaultClass::Configuration, message).advise(advice)
}
