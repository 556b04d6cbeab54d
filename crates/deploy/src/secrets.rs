//! Learns the values of Secrets that are in the cluster and not in the set.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all, join3};
use moorline_api::{Error, Freshness, Scope};
use moorline_json::{Value, json};
use moorline_object::{Fields, Resource, Shape};
use moorline_plan::{ObjectPlan, Release, references, release};
use moorline_verdict::{Reason, Verdict};

use crate::Session;
use crate::masking::forms;
use crate::site::Site;
use crate::store::Store;

pub(crate) const PATIENCE: Duration = Duration::from_secs(8);

/// Pods whose runtime said why a container cannot start, which can quote its command or its variables.
#[derive(Default)]
pub(crate) struct QuotingPods {
    /// Each by its namespace and name.
    learnt: BTreeSet<(String, String)>,
    /// With what was said.
    waiting: BTreeMap<(String, String), String>,
}

impl QuotingPods {
    /// Whether the verdict must wait for [`Self::learn_secrets`].
    pub(crate) fn holds_back(&mut self, namespace: &str, verdict: &Verdict) -> bool {
        let quoting = verdict.problems.iter().filter(|problem| {
            matches!(problem.reason, Reason::StartError | Reason::ContainerCreate)
        });
        let pods = quoting.filter_map(|problem| {
            let pod = (namespace.to_owned(), problem.pods.first()?.clone());
            (!self.learnt.contains(&pod)).then(|| (pod, problem.cause.clone()))
        });
        let unknown: Vec<_> = pods.collect();
        self.waiting.extend(unknown.iter().cloned());
        !unknown.is_empty()
    }

    /// Whether a verdict was waiting for it.
    pub(crate) async fn learn_secrets(&mut self, site: &Site) -> bool {
        let waiting = std::mem::take(&mut self.waiting);
        let reads = waiting.iter().map(|((namespace, pod), cause)| async move {
            // Where the Secrets cannot be read, all that is quoted may be one.
            if of_pod(site, namespace, pod).await.is_err() {
                let quoted = cause.split('"').skip(1).step_by(2);
                learn_values(&site.session, quoted.map(str::to_owned));
            }
        });
        let was_waiting = !join_all(reads).await.is_empty();
        self.learnt.extend(waiting.into_keys());
        was_waiting
    }
}

/// Learns what a pod can read. An error says why its own words must not be shown.
///
/// It is asked anew for each log, since an operator may only just have made a Secret.
pub(crate) async fn of_pod(site: &Site, namespace: &str, pod: &str) -> Result<(), String> {
    let site = &site.impatient(PATIENCE);
    let read = async {
        let pods = Resource::builtin("Pod");
        let found = site.client.get(pods.at(namespace, pod), Shape::Lean);
        let pod = found.await?.unwrap_or_default();
        let spec = &pod["spec"];
        // Pull secrets are the kubelet's alone.
        let parts = ["containers", "initContainers", "volumes"];
        named_in(site, namespace, parts.iter().map(|part| &spec[part]))
            .await
            .map(|are_there| {
                // A pod that has started has had the values of a Secret that is gone.
                let statuses = pod["status"]["containerStatuses"].items().iter();
                are_there
                    || statuses
                        .map(|status| &status["containerID"])
                        .all(Value::is_null)
            })
    };
    let cause = match join3(read, of_releases(site, namespace), of_history(site))
        .await
        .0
    {
        _ if site.session.shows_unmasked_logs() => return Ok(()),
        Ok(true) => return Ok(()),
        Ok(false) => "the cluster no longer has the Secrets",
        Err::<_, Error>(error) if error.is_forbidden() => "you may not read the Secrets",
        Err(_) => "the server did not give the Secrets",
    };
    Err(format!(
        "withheld, since {cause} to be masked; pass --unmasked-logs, or run `kubectl logs -n {namespace} {pod}`"
    ))
}

/// Learns the Secrets that these objects, or parts of objects, refer to, and says whether all that they
/// need are there.
pub(crate) async fn named_in(
    site: &Site,
    namespace: &str,
    users: impl Iterator<Item = &Value>,
) -> Result<bool, Error> {
    let used = users
        .flat_map(references::of)
        .filter(|used| used.kind == "Secret");
    let used = used.map(|used| {
        (
            used.namespace.unwrap_or(namespace),
            used.name,
            used.is_optional,
        )
    });
    let secrets = Resource::builtin("Secret");
    let read = async |(namespace, name, is_optional): (&str, &str, bool)| {
        let found = site
            .client
            .get(secrets.at(namespace, name), Shape::Lean)
            .await?;
        learn(site, found.as_slice());
        Ok::<_, Error>(is_optional || found.is_some())
    };
    let reads = join_all(BTreeSet::from_iter(used).into_iter().map(read)).await;
    reads
        .into_iter()
        .try_fold(true, |all, read| Ok(read? && all))
}

/// Learns the Secrets that an operator has made for these resources, and those that they name under
/// fields of any name.
pub(crate) async fn related_to(site: &Site, namespace: &str, resources: &[Arc<Value>]) {
    fn has_text(value: &Value, text: &str) -> bool {
        let fields = value.as_object().into_iter().flat_map(|it| it.values());
        value == text || fields.chain(value.items()).any(|it| has_text(it, text))
    }
    let secrets = Resource::builtin("Secret");
    let scope = Scope::all(&secrets, namespace, Shape::Metadata);
    let Ok(listing) = site.client.list(&scope, Freshness::Current).await else {
        return;
    };
    let is_related = |secret: &&Value| {
        resources.iter().any(|it| {
            secret.is_owned_by(it)
                || secret
                    .name()
                    .strip_prefix(it.name())
                    .is_some_and(|rest| rest.starts_with('-'))
                || has_text(&it["spec"], secret.name())
        })
    };
    let read = async |secret: &Value| {
        let found = site
            .client
            .get(secrets.at(namespace, secret.name()), Shape::Lean);
        learn(site, found.await.unwrap_or_default().as_slice());
    };
    join_all(listing.items.iter().filter(is_related).map(read)).await;
}

/// Learns the Secrets of the namespace's releases, such as those that are about to be pruned. A pod
/// can have their values by other ways than a reference. Who may not list them did not deploy them.
pub(crate) async fn of_releases(site: &Site, namespace: &str) {
    // Whoever asks meanwhile must not go on before the values are known.
    let mut learnt = site.learnt.lock().await;
    if site.release.global || learnt.contains(namespace) {
        return;
    }
    let scope = Scope {
        labels: release::LABEL.to_owned(),
        ..Scope::all(&Resource::builtin("Secret"), namespace, Shape::Lean)
    };
    match site
        .client
        .impatient(PATIENCE)
        .list(&scope, Freshness::Current)
        .await
    {
        Ok(listing) => learn(site, &listing.items),
        Err(error) if !error.is_forbidden() => return,
        Err(_) => {}
    }
    learnt.insert(namespace.to_owned());
}

/// Learns the values that the Secrets of the namespace's releases had in their stored revisions. A pod
/// that was not restarted, or a field that was not changed, can still have one. Their records also
/// have what was decrypted.
pub(crate) async fn of_history(site: &Site) {
    let site = &site.impatient(PATIENCE);
    let learn_all = async |release: Release| {
        let mut site = site.clone();
        site.release = release;
        let store = Store::load(&site).await.ok()?;
        let record = store.record();
        record.objects.iter().find(|held| held.kind == "Secret")?;
        for revision in &record.revisions {
            let mut manifests = store.manifests(&site, revision).await.unwrap_or_default();
            manifests.retain(|manifest| manifest["kind"] == "Secret");
            learn(&site, &manifests);
        }
        Some(())
    };
    let read = async || {
        let releases = Store::releases(&site.client, Some(site.home())).await;
        join_all(releases.unwrap_or_default().into_iter().map(learn_all)).await;
    };
    site.has_learnt_history.get_or_init(read).await;
}

/// Learns those of a task's variables whose names tell of a secret, and the passwords within the others.
pub(crate) fn of_variables(session: &Session, variables: &[(String, String)]) {
    let values = variables
        .iter()
        .flat_map(|(name, value)| match forms::is_telling(name) {
            true => vec![value.clone()],
            false => forms::passwords_in(value),
        });
    learn_values(session, values);
}

fn learn_values(session: &Session, values: impl Iterator<Item = String>) {
    let secret = json!({"stringData": {"password": Vec::from_iter(values)}});
    session.learn_secrets([secret].iter(), &BTreeSet::new());
}

fn learn(site: &Site, secrets: &[Value]) {
    site.session
        .learn_secrets(secrets.iter(), &[site.home()].into());
}

/// A refusal or a diff quotes what an object had until now, which can be any Secret's value.
pub(crate) async fn quoted_by(site: &Site, objects: &[ObjectPlan]) {
    let mut states: BTreeMap<&str, Vec<&Value>> = [(site.home(), Vec::new())].into();
    for object in objects.iter().filter(|object| object.writes()) {
        let both = object
            .before
            .as_deref()
            .map(|before| [before, &object.declared.manifest]);
        states
            .entry(site.namespace_of(object.id()))
            .or_default()
            .extend(both.into_iter().flatten());
    }
    // Those who may not read a Secret may still read the objects that are quoted.
    let reads = states.into_iter().map(|(namespace, states)| {
        join(
            named_in(site, namespace, states.into_iter()),
            of_releases(site, namespace),
        )
    });
    join(join_all(reads), of_history(site)).await;
}
