//! The way in for a set: connect, decrypt and check, gathering every fault.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::{join, join4};
use moorline_input::chart::Chart;
use moorline_manifest::{Document, Loaded};
use moorline_object::{Fields, GroupKind, ObjectId};
use moorline_plan::prune::Gaps;
use moorline_plan::set::Origin;
use moorline_plan::{Declared, Fault, FaultClass, Foresight, Settings, Target, helm, set};
use moorline_verdict::Timeouts;

use super::stop::Stop;
use super::supervisor::Supervisor;
use crate::chart::{self, Charted, Spare};
use crate::site::Site;
use crate::store::Store;
use crate::{Discovered, Event, Phase, Session, TimedSection, declare};

/// What is to be deployed.
#[derive(Clone, Default)]
pub struct Input {
    pub loaded: Loaded,
    pub chart: Option<Arc<Chart>>,
    /// For a check or a plan: what will be deployed before it.
    pub foresight: Foresight,
}

/// The input, once the cluster is known to be there.
pub(super) struct Entry {
    /// With those of EJSON files.
    documents: Vec<Document>,
    pub(super) chart: Option<Arc<Chart>>,
    pub(super) spare: Option<Spare>,
    /// The record as it was at the start, without the lock.
    pub(super) first_seen: Option<Store>,
    pub(super) faults: Vec<Fault>,
    pub(super) gaps: Gaps,
    /// What the set is from, for the history.
    pub(super) source: String,
    pub(super) folder: Option<PathBuf>,
}

pub(super) struct Admitted {
    /// The sound part of the set. The server can still check it, so that all errors come at once.
    pub(super) objects: Vec<Declared>,
    pub(super) faults: Vec<Fault>,
    pub(super) chart: Option<Charted>,
    /// The record, if it has been read for a chart.
    pub(super) store: Option<Store>,
}

/// What comes after [`enter`], and so can begin with its first request.
pub(super) enum Purpose<'a> {
    Deploy(&'a Supervisor<'a>),
    Check,
    Plan,
}

/// Older servers accept unknown fields without a word.
const OLDEST_SERVER: (u32, u32) = (1, 25);

pub(super) async fn enter(
    target: &Target,
    settings: &Settings,
    Input {
        loaded: input,
        chart,
        foresight,
    }: Input,
    session: &Session,
    purpose: Purpose<'_>,
) -> Result<(Site, Entry), Stop> {
    session.emit(Event::Phase(Phase::Initializing));
    let Loaded {
        mut documents,
        mut secrets_files,
        errors,
        warnings,
        layout,
        name: source,
        folder,
        decrypted,
    } = input;
    session.learn_decrypted(&decrypted);
    declare::learn_secrets(session, &documents, &target.namespace);
    warnings
        .into_iter()
        .for_each(|warning| session.warn_about(Some(warning.source.to_string()), warning.message));
    let mut faults: Vec<Fault> = errors
        .into_iter()
        .map(|problem| set::problem_fault(FaultClass::Input, problem))
        .collect();

    let timer = session.time(TimedSection::ValidateConfiguration);
    let is_namespace = |document: &Document| {
        GroupKind::of(&document.body).is("", "Namespace")
            && document.body.name() == target.namespace
    };
    let declares_namespace =
        (settings.takes_cluster_scoped() || target.global) && documents.iter().any(is_namespace);
    let is_home = |id: &ObjectId| id.kind.is("", "Namespace") && id.name == target.namespace;
    let creates_namespace =
        declares_namespace || settings.create_namespace || foresight.ahead.iter().any(is_home);
    let early = async |site: &Site| {
        if let Purpose::Deploy(supervisor) = purpose
            && faults.is_empty()
            && !settings.protects(site.home())
        {
            supervisor.claim(site);
        }
        match chart {
            Some(_) => None,
            None => read_early(site, &documents, matches!(purpose, Purpose::Plan)).await,
        }
    };
    let (mut site, first_seen) =
        match Site::connect_while(target, session, creates_namespace, early).await {
            Ok((site, store)) => (site, store.flatten()),
            Err(fault) => return Err(Stop::Faults([fault].into_iter().chain(faults).collect())),
        };
    site.announce();
    site.foresight = Arc::new(foresight);
    for document in documents.iter_mut().filter(|_| settings.project.is_some()) {
        helm::mark_hook(&mut document.body);
    }
    let named = documents
        .iter()
        .filter(|_| settings.cluster_wide && chart.is_none());
    let named = named.filter_map(|document| document.body["metadata"]["namespace"].as_str());
    let namespaces = BTreeSet::from_iter(named.chain([site.home()])).into_iter();
    faults.extend(namespaces.filter_map(|name| protect_namespace(&site, settings, name)));
    timer.end(faults.is_empty());

    let timer = session.time(TimedSection::DiscoverResources);
    secrets_files.retain(|_| !target.global);
    let (secrets, ejson_faults) = declare::decrypt(&site, &secrets_files).await;
    declare::learn_secrets(session, &secrets, site.home());
    let release = &site.release;
    let discovered = [(&documents, false), (&secrets, true)]
        .into_iter()
        .flat_map(|(documents, from_ejson)| {
            documents.iter().map(move |document| Discovered {
                id: set::provisional_id(&document.body, release),
                from_ejson,
            })
        });
    session.emit(Event::Discovered(discovered.collect()));
    timer.end(ejson_faults.is_empty());
    faults.extend(ejson_faults);
    documents.extend(secrets);
    let gaps = Gaps {
        layout,
        has_ejson: !secrets_files.is_empty(),
    };
    Ok((
        site,
        Entry {
            documents,
            chart,
            spare: None,
            first_seen,
            faults,
            gaps,
            source,
            folder,
        },
    ))
}

/// Asks what planning will, and gives the record. What fails here is asked again, and told, in its turn.
async fn read_early(site: &Site, documents: &[Document], surveys: bool) -> Option<Store> {
    let versions = BTreeSet::from_iter(documents.iter().map(|it| it.body["apiVersion"].text()));
    let survey = async {
        if surveys {
            site.census.survey(&site.client, site.began).await;
        }
    };
    let (store, ..) = join4(
        Store::load(site),
        site.catalog
            .expect(versions.into_iter().map(str::to_owned).collect()),
        site.catalog.server_version(),
        survey,
    )
    .await;
    store.ok()
}

/// Only a chart, or a release of a project, can be admitted twice. `names_random` has a chart's random fields found even if it has changed.
pub(super) async fn admit(
    site: &Site,
    settings: &Settings,
    entry: &mut Entry,
    names_random: bool,
) -> Result<Admitted, Stop> {
    let (session, mut faults) = (&site.session, std::mem::take(&mut entry.faults));
    if let Some(chart) = &entry.chart {
        let declared = chart::declare(
            site,
            settings,
            (chart, &entry.documents),
            &mut entry.spare,
            names_random,
        );
        let (declared, supported) = join(declared, check_version(site, settings)).await;
        supported?;
        let mut set =
            declared.map_err(|fault| Stop::Faults([faults.clone(), vec![fault]].concat()))?;
        let abroad = set.objects.iter().filter(|it| it.id.is_abroad);
        let abroad = BTreeSet::from_iter(abroad.map(|it| it.id.namespace())).into_iter();
        faults.extend(abroad.filter_map(|name| protect_namespace(site, settings, name)));
        faults.append(&mut set.faults);
        if set.objects.is_empty() && faults.is_empty() && !set.chart.awaits_definitions {
            let fault = Fault::new(
                FaultClass::Input,
                format!("The chart {} renders no objects", chart.shown),
            );
            faults.push(fault.advise("Check its values."));
        }
        return Ok(Admitted {
            objects: set.objects,
            faults,
            chart: Some(set.chart),
            store: Some(set.store),
        });
    }
    let documents = match settings.project {
        Some(_) => entry.documents.clone(),
        None => std::mem::take(&mut entry.documents),
    };
    let was_empty = documents.is_empty();
    if was_empty && faults.is_empty() && !(site.release.global && settings.allow_empty) {
        faults.push(
            Fault::new(FaultClass::Input, "No deployable resources were found!")
                .advise("Check the paths given with -f, and that the files hold manifests."),
        );
    }
    let ((objects, invalid), supported) = join(
        declare::declare(site, settings, documents, Origin::Files),
        check_version(site, settings),
    )
    .await;
    supported?;
    faults.extend(invalid);
    if objects.is_empty() && faults.is_empty() {
        let cause = if was_empty {
            "The set is empty"
        } else {
            "No object matches the selector"
        };
        match settings.allow_empty {
            true => session.warn(format!(
                "{cause}, so nothing is deployed and nothing is pruned."
            )),
            false => faults.push(
                Fault::new(
                    FaultClass::Input,
                    format!("{cause}, so there is nothing to deploy"),
                )
                .advise("Check --selector against the labels of the manifests."),
            ),
        }
    }
    warn_of_short_timeout(session, settings, &objects);
    Ok(Admitted {
        objects,
        faults,
        chart: None,
        store: None,
    })
}

/// A server that does not tell its version is given the benefit of the doubt.
async fn check_version(site: &Site, settings: &Settings) -> Result<(), Stop> {
    let version = site.catalog.server_version().await.ok();
    let Some((major, minor)) = version.filter(|version| *version < OLDEST_SERVER) else {
        return Ok(());
    };
    if settings.allow_old_server {
        site.session.warn(format!("Minimum cluster version requirement of 1.25.0 not met. Using {major}.{minor} could leave unknown fields unreported."));
        return Ok(());
    }
    let fault = Fault::new(
        FaultClass::Configuration,
        format!("The cluster runs Kubernetes {major}.{minor}, and Moorline needs 1.25 or later"),
    );
    let advice = "Upgrade the cluster. An older server drops unknown fields without a word.";
    Err(Stop::Faults(vec![fault.advise(advice)]))
}

pub(super) fn protect_namespace(
    site: &Site,
    settings: &Settings,
    namespace: &str,
) -> Option<Fault> {
    if site.release.global || !settings.protects(namespace) {
        return None;
    }
    if settings.prune {
        let fault = Fault::new(
            FaultClass::Configuration,
            format!("Refusing to deploy to protected namespace '{namespace}' with pruning enabled"),
        );
        return Some(fault.advise("Deploy to another namespace, or pass --no-prune, or --protected-namespaces='' to protect none."));
    }
    site.session.warn(format!("You're deploying to protected namespace {namespace}, which cannot be pruned while --protected-namespaces has it: objects that leave the set stay."));
    None
}

fn warn_of_short_timeout(session: &Session, settings: &Settings, objects: &[Declared]) {
    let Some(cap) = settings
        .global_timeout
        .filter(|_| settings.policy.timeouts == Timeouts::Krane && settings.verify)
    else {
        return;
    };
    let limits = objects.iter().map(|object| {
        (
            moorline_verdict::limit_duration(&object.manifest, object.served.crd.as_deref()),
            &object.id,
        )
    });
    if let Some((limit, id)) = limits
        .max_by_key(|(limit, _)| *limit)
        .filter(|(limit, _)| *limit > cap)
    {
        session.warn(format!("The global timeout of {}s is shorter than the {}s that {id} is allowed, and would end its wait first.", cap.as_secs(), limit.as_secs()));
    }
}
