//! One render of a chart, from Helm's output to declared objects.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use futures::channel::oneshot;
use futures::future::{join, join_all};
use moorline_input::chart::{Chart, Place, Rendering, Turn};
use moorline_json::Value;
use moorline_manifest::{Document, InputError, Source};
use moorline_object::{Fields, GroupKind, Resource, Shape, kinds};
use moorline_plan::set::{self, Origin};
use moorline_plan::{Declared, Fault, FaultClass, Settings, helm, release};
use tokio::sync::OnceCell;

use super::unread_apis::render_with_known_apis;
use crate::declare;
use crate::site::Site;

/// Nesting in manifests is bounded, but deep.
const STACK_BYTES: usize = 16 << 20;

pub(super) struct Renderer<'a> {
    site: &'a Site,
    settings: &'a Settings,
    chart: &'a Arc<Chart>,
    /// What `-f` gave beside the chart.
    beside: &'a [Document],
    definitions: OnceCell<Result<Definitions, Vec<InputError>>>,
    /// Two renders of one renderer are never the same one, since what is random shows in their difference.
    given_spare: RefCell<Option<Spare>>,
    own_spare: std::cell::OnceCell<Spare>,
    unread_api: std::cell::OnceCell<String>,
}

/// What Helm printed for the check of a chart that asks nothing of the cluster, and so would print again.
pub(crate) struct Spare(Turn, Rendering);

struct Definitions {
    documents: Vec<Document>,
    /// The names of those that somebody else holds.
    foreign: BTreeSet<String>,
    /// What the cluster will serve once they are written, as `group/version/Kind`.
    unserved: Vec<String>,
}

#[derive(Default)]
pub(super) struct Render {
    pub(super) objects: Vec<Declared>,
    pub(super) faults: Vec<Fault>,
    pub(super) warnings: Vec<InputError>,
    pub(super) details: Value,
    /// See [`Rendering::requests`].
    pub(super) requests: Vec<String>,
    /// Whether it may come out otherwise once the chart's CRDs exist.
    pub(super) awaits_definitions: bool,
}

impl<'a> Renderer<'a> {
    pub(super) fn new(
        site: &'a Site,
        settings: &'a Settings,
        (chart, beside): (&'a Arc<Chart>, &'a [Document]),
        spare: Option<Spare>,
    ) -> Self {
        Self {
            site,
            settings,
            chart,
            beside,
            definitions: OnceCell::new(),
            given_spare: RefCell::new(spare),
            own_spare: std::cell::OnceCell::new(),
            unread_api: std::cell::OnceCell::new(),
        }
    }

    pub(super) fn into_spare(self) -> Option<Spare> {
        self.own_spare.into_inner()
    }

    async fn render_live(&self, turn: Turn) -> Result<Rendering, Vec<InputError>> {
        if let Some(Spare(_, rendering)) = self.given_spare.take().filter(|it| it.0 == turn) {
            return Ok(rendering);
        }
        let render = || self.call(move |chart, place| chart.render(place, turn));
        let (rendering, unread) = render_with_known_apis(self.site, self.chart, render).await?;
        if let Some(api) = unread {
            self.unread_api.get_or_init(|| api);
        }
        // Only a project plans twice.
        if self.settings.project.is_some() && self.chart.is_self_contained() {
            self.own_spare
                .get_or_init(|| Spare(turn, rendering.clone()));
        }
        Ok(rendering)
    }

    /// One for which a render may have left objects out.
    pub(super) fn unread_api(&self) -> Option<String> {
        self.unread_api.get().cloned()
    }

    pub(super) async fn render(&self, turn: Turn) -> Render {
        let live = self.render_live(turn);
        let (mut rendering, definitions) =
            join(live, self.definitions.get_or_init(|| self.definitions())).await;
        let mut awaits_definitions = false;
        if let Some(known) = definitions
            .as_ref()
            .ok()
            .filter(|_| self.site.foresight.has_changes)
        {
            (rendering, awaits_definitions) = self.foresee(rendering, turn, &known.unserved).await;
        }
        if let Some(known) = definitions
            .as_ref()
            .ok()
            .filter(|it| !it.unserved.is_empty())
        {
            awaits_definitions |=
                self.chart.mentions("APIVersions") || self.chart.mentions("lookup");
            if let Some(errors) = rendering
                .as_ref()
                .err()
                .filter(|_| awaits_definitions)
                .cloned()
            {
                rendering = self.render_as_if(&known.unserved).await;
                awaits_definitions = rendering.as_ref().err() != Some(&errors);
            }
        }
        let refused = |errors: &[InputError]| Render {
            faults: Vec::from_iter(
                errors
                    .iter()
                    .map(|it| set::problem_fault(FaultClass::Input, it.clone())),
            ),
            ..Render::default()
        };
        let render = match (rendering, definitions) {
            (Ok(rendering), Ok(definitions)) => self.declare(rendering, definitions).await,
            // The templates need a cluster that has the definitions, so only those can be known yet.
            (Err(_), Ok(definitions)) if awaits_definitions => {
                let (objects, faults) = declare::declare(
                    self.site,
                    self.settings,
                    definitions.own().cloned().collect(),
                    Origin::Files,
                )
                .await;
                Render {
                    objects,
                    faults,
                    ..Render::default()
                }
            }
            (Err(errors), _) => refused(&errors),
            (_, Err(errors)) => refused(errors),
        };
        Render {
            awaits_definitions,
            ..render
        }
    }

    /// What the releases ahead of this one will make of a render, and whether that is only a guess.
    async fn foresee(
        &self,
        live: Result<Rendering, Vec<InputError>>,
        turn: Turn,
        own: &[String],
    ) -> (Result<Rendering, Vec<InputError>>, bool) {
        let coming = Vec::from_iter(self.site.foresight.new_definitions().flat_map(served_by));
        let (asks_for_kinds, looks_up) = (
            self.chart.mentions("APIVersions"),
            self.chart.mentions("lookup"),
        );
        let is_better = live.is_err() || !(turn.is_upgrade || looks_up);
        if asks_for_kinds && !coming.is_empty() && is_better {
            let guess = self.render_as_if(&[own, &coming].concat()).await;
            if guess.is_ok() {
                return (guess, true);
            }
        }
        let may_pass_later = looks_up || (asks_for_kinds && self.site.foresight.may_define);
        match live {
            Err(errors)
                if may_pass_later && errors.iter().all(|it| it.message.contains("execut")) =>
            {
                let cause = errors.first().map(ToString::to_string).unwrap_or_default();
                self.site.session.warn(format!("The chart cannot be checked until the releases that it needs are deployed: {cause}"));
                (Ok(Rendering::default()), true)
            }
            live => (live, false),
        }
    }

    pub(super) fn leaves_definitions_out(&self) -> bool {
        self.definitions
            .get()
            .into_iter()
            .flatten()
            .any(|it| !it.foreign.is_empty())
    }

    /// As if `lookup` found nothing. It is empty if the chart cannot do without.
    pub(super) async fn render_blind(&self) -> Render {
        match (self.render_as_if(&[]).await, self.definitions.get()) {
            (Ok(rendering), Some(Ok(definitions))) => self.declare(rendering, definitions).await,
            _ => Render::default(),
        }
    }

    /// Without `lookup`, and with the capabilities that the definitions will bring.
    async fn render_as_if(&self, unserved: &[String]) -> Result<Rendering, Vec<InputError>> {
        let (version, survey) = join(
            self.site.catalog.server_version(),
            self.site.client.survey(),
        )
        .await;
        let served = survey.unwrap_or_default().resources.into_iter();
        let kinds = served
            .map(|it| format!("{}/{}", it.api_version(), it.kind))
            .chain(unserved.iter().cloned());
        let names =
            kinds.flat_map(|kind| [kind.rsplit_once('/').unwrap_or_default().0.to_owned(), kind]);
        let mut flags = Vec::from_iter(
            BTreeSet::from_iter(names)
                .iter()
                .map(|it| format!("--api-versions={it}")),
        );
        flags.extend(version.map(|(major, minor)| format!("--kube-version={major}.{minor}.99")));
        self.call(move |chart, place| chart.render_offline(place, &flags))
            .await
    }

    async fn declare(&self, rendering: Rendering, definitions: &Definitions) -> Render {
        let (
            site,
            Rendering {
                mut documents,
                warnings,
                details,
                requests,
                ..
            },
        ) = (self.site, rendering);
        // A template that prints a CRD decides about it, as it does in Helm.
        let is_crd = |it: &&Document| kinds::is_crd(&GroupKind::of(&it.body));
        let printed = BTreeSet::from_iter(
            documents
                .iter()
                .filter(is_crd)
                .map(|it| it.body.name().to_owned()),
        );
        documents.extend(
            definitions
                .documents
                .iter()
                .filter(|it| !printed.contains(it.body.name()))
                .cloned(),
        );
        let mut misfits = self.chart.patch(&mut documents, site.home());
        // What is only a guess may lack their objects.
        misfits.retain(|_| !details.is_null());
        documents.retain(|it| {
            !(helm::is_definition(&it.body) && definitions.foreign.contains(it.body.name()))
        });
        for document in documents
            .iter_mut()
            .filter(|it| !helm::is_definition(&it.body))
        {
            helm::mark(&mut document.body, &site.release);
        }
        documents.extend_from_slice(self.beside);
        declare::learn_secrets(&site.session, &documents, site.home());
        let (objects, mut faults) =
            declare::declare(site, self.settings, documents, Origin::Files).await;
        faults.extend(
            misfits
                .into_iter()
                .map(|it| set::problem_fault(FaultClass::Input, it)),
        );
        Render {
            objects,
            faults,
            warnings,
            details,
            requests,
            awaits_definitions: false,
        }
    }

    async fn definitions(&self) -> Result<Definitions, Vec<InputError>> {
        let mut documents = self.call(|chart, place| chart.definitions(place)).await?;
        documents
            .iter_mut()
            .for_each(|it| helm::mark_definition(&mut it.body));
        let (site, crds) = (self.site, Resource::builtin("CustomResourceDefinition"));
        let own = documents
            .iter()
            .filter(|it| kinds::is_crd(&GroupKind::of(&it.body)));
        let reads = own.map(async |it| {
            (
                &it.body,
                site.client
                    .get(crds.at("", it.body.name()), Shape::Metadata)
                    .await,
            )
        });
        let (mut foreign, mut unserved) = (BTreeSet::new(), Vec::new());
        for (crd, found) in join_all(reads).await {
            match found {
                Ok(None) => unserved.extend(served_by(crd)),
                Ok(Some(live)) => {
                    if let Some(holder) = self.other_holder(&live).filter(|_| !self.settings.adopt)
                    {
                        site.session.warn(format!(
                            "The CRD {} is left as it is, since {holder} holds it; --adopt would take it and upgrade it",
                            crd.name()
                        ));
                        foreign.insert(crd.name().to_owned());
                    }
                }
                // Planning reads it again, and says why it cannot.
                Err(_) => {}
            }
        }
        Ok(Definitions {
            documents,
            foreign,
            unserved,
        })
    }

    fn other_holder(&self, live: &Value) -> Option<String> {
        let ours = &self.site.release;
        match (
            release::labelled(live),
            live.annotation(helm::RELEASE_NAME).as_str(),
        ) {
            (Some(label), _) => (label != ours.label(None)).then(|| release::describe(label)),
            (None, Some(name)) => {
                (!helm::is_marked_for(live, ours)).then(|| format!("Helm's release {name}"))
            }
            (None, None) => None,
        }
    }

    /// On a thread of its own, which a signal can leave behind.
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Chart, &Place) -> Result<T, Vec<InputError>> + Send + 'static,
    ) -> Result<T, Vec<InputError>> {
        let place = Place {
            release: self.site.release.name.clone(),
            namespace: self.site.home().to_owned(),
            context: self.site.for_helm.0.clone(),
            kubeconfig: self.site.for_helm.1.clone(),
        };
        let (chart, (sender, result)) = (Arc::clone(self.chart), oneshot::channel());
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        // Without a thread the sender is dropped, which is told below.
        let _ = thread.spawn(move || drop(sender.send(work(&chart, &place))));
        let source = Source::named(&self.chart.shown);
        result
            .await
            .unwrap_or_else(|_| Err(vec![source.problem("rendering stopped unexpectedly")]))
    }
}

/// Each as `group/version/Kind`.
fn served_by(crd: &Value) -> impl Iterator<Item = String> {
    let (kind, versions) = (
        kinds::defined_by(crd),
        crd["spec"]["versions"].items().iter(),
    );
    versions.map(move |it| format!("{}/{}/{}", kind.group, it["name"].text(), kind.kind))
}

impl Definitions {
    fn own(&self) -> impl Iterator<Item = &Document> {
        self.documents
            .iter()
            .filter(|it| !self.foreign.contains(it.body.name()))
    }
}

impl Render {
    pub(super) fn manifests(&self) -> Vec<&Value> {
        self.objects.iter().map(|it| &*it.manifest).collect()
    }
}
