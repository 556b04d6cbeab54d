//! The cluster and release that a command acts on, once they are known to be there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{maybe_done, try_join_all};
use moorline_api::{Client, Connection, Error, Freshness, Scope};
use moorline_json::Value;
use moorline_object::{Fields, ObjectId, Resource, Shape};
use moorline_plan::remedy::Gate;
use moorline_plan::{Fault, FaultClass, Foresight, Release, Target};
use moorline_verdict::field_sets;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::{Instant, timeout};

use crate::catalog::Catalog;
use crate::census::Census;
use crate::link::Link;
use crate::turns::Turns;
use crate::{Event, Session};

#[derive(Clone)]
pub(crate) struct Site {
    /// Guarded by the release's lock while that is held.
    pub(crate) client: Client,
    pub(crate) catalog: Catalog,
    pub(crate) census: Arc<Census>,
    pub(crate) turns: Arc<Turns>,
    /// Nothing that was read before this may stand in for a read of its own.
    pub(crate) began: Instant,
    pub(crate) session: Session,
    pub(crate) context: String,
    pub(crate) for_helm: (Option<String>, Option<PathBuf>),
    /// What a check may count on. It is empty by the time of any write.
    pub(crate) foresight: Arc<Foresight>,
    pub(crate) release: Release,
    /// Only a set that creates the namespace may go on without it.
    pub(crate) namespace_exists: bool,
    namespace_labels: BTreeMap<String, String>,
    /// The namespaces whose releases' Secrets are masked.
    pub(crate) learnt: Arc<Mutex<BTreeSet<String>>>,
    pub(crate) has_learnt_history: Arc<OnceCell<()>>,
}

pub(crate) type ByName = BTreeMap<String, Arc<Value>>;

/// Up to this many objects of a kind are read one by one, which spares a list of everyone else's.
pub(crate) const READ_BY_NAME: usize = 8;

/// How long the reads that go out with a command's first may outlast it.
const EARLY_READS: Duration = Duration::from_secs(5);

impl Site {
    pub(crate) async fn connect(
        target: &Target,
        session: &Session,
        may_create_namespace: bool,
    ) -> Result<Self, Fault> {
        let connected = Self::connect_while(target, session, may_create_namespace, async |_| ());
        Ok(connected.await?.0)
    }

    /// The reads of `meanwhile` share the first round trip. They are dropped if they take long.
    pub(crate) async fn connect_while<T>(
        target: &Target,
        session: &Session,
        may_create_namespace: bool,
        meanwhile: impl AsyncFnOnce(&Self) -> T,
    ) -> Result<(Self, Option<T>), Fault> {
        let Link {
            client,
            catalog,
            census,
            turns,
            context,
            server,
            for_helm,
        } = session.link(target, None)?;
        let mut site = Self {
            catalog,
            client,
            census,
            turns,
            began: Instant::now(),
            session: session.clone(),
            context,
            for_helm,
            foresight: Arc::default(),
            release: Release::of(target)?,
            namespace_exists: true,
            namespace_labels: BTreeMap::new(),
            learnt: Arc::default(),
            has_learnt_history: Arc::default(),
        };
        let (namespace, early) = {
            let mut read = pin!(site.read_namespace(&server, may_create_namespace));
            let mut early = pin!(maybe_done(async {
                site.client.connected().await;
                meanwhile(&site).await
            }));
            let namespace = tokio::select! {
                biased;
                namespace = &mut read => namespace,
                () = &mut early => read.await,
            }?;
            let _ = timeout(EARLY_READS, &mut early).await;
            (namespace, early.take_output())
        };
        let labels = namespace.iter().filter(|_| !site.release.global);
        site.namespace_labels = labels.flat_map(|it| it.labels().texts()).collect();
        site.namespace_exists = namespace.is_some();
        Ok((site, early))
    }

    async fn read_namespace(
        &self,
        server: &str,
        may_be_missing: bool,
    ) -> Result<Option<Value>, Fault> {
        let (name, context) = (self.home(), &self.context);
        let namespace = match self
            .client
            .get(Resource::builtin("Namespace").at("", name), Shape::Lean)
            .await
        {
            Ok(namespace) => namespace,
            // A namespace's own users often may not read it; if it is missing, later requests say so.
            Err(error) if error.is_forbidden() => Some(Value::Null),
            Err(error) => {
                let message =
                    format!("Something went wrong connecting to {context} at {server}: {error}");
                return Err(configuration(message).advise(connection_advice(&error)));
            }
        };
        match namespace {
            None if !may_be_missing => {
                let message = format!("Could not find Namespace: {name} in Context: {context}");
                Err(configuration(message)
                    .advise("Check the name and the context. A deploy creates it with --create-namespace, or with --cluster-wide if the set has it."))
            }
            Some(namespace) if namespace.is_terminating() => {
                Err(configuration(format!("Namespace {name} is being deleted"))
                    .advise("Wait until it is gone, then create it again."))
            }
            namespace => Ok(namespace),
        }
    }

    /// For a namespace that was missing, and that another release may have made since.
    pub(crate) async fn look_for_namespace(&mut self) -> Result<(), Fault> {
        let namespaces = Resource::builtin("Namespace");
        let found = self
            .client
            .get(namespaces.at("", self.home()), Shape::Metadata)
            .await;
        self.namespace_exists = found
            .map_err(|error| failed_to("read the namespace", &error))?
            .is_some();
        Ok(())
    }

    /// Call once the release's name is settled.
    pub(crate) fn announce(&self) {
        self.session.emit(Event::Connected {
            context: self.context.clone(),
            release: self.release.name.clone(),
            namespace_labels: self.namespace_labels.clone(),
        });
    }

    /// The same site, for reads that a run can do without.
    pub(crate) fn impatient(&self, patience: Duration) -> Self {
        let client = self.client.impatient(patience);
        Self {
            catalog: self.catalog.through(&client),
            client,
            ..self.clone()
        }
    }

    /// The same site, for work that the user is not to hear of.
    pub(crate) fn silent(&self) -> Self {
        Self {
            session: Session::new(drop),
            ..self.clone()
        }
    }

    /// The namespace that the command names. A set's objects can be in others.
    pub(crate) fn home(&self) -> &str {
        &self.release.home
    }

    /// Where the pods beneath an object are.
    pub(crate) fn namespace_of<'a>(&'a self, id: &'a ObjectId) -> &'a str {
        id.namespace.as_deref().unwrap_or(self.home())
    }

    /// Of an object in the home namespace, or a cluster-scoped one.
    pub(crate) fn id(&self, resource: &Resource, name: &str) -> ObjectId {
        let namespace = resource.namespaced.then(|| self.home());
        self.release.id(resource.group_kind(), name, namespace)
    }

    /// Those of the named objects that exist.
    pub(crate) async fn look_up(
        &self,
        resource: &Resource,
        namespace: &str,
        names: &BTreeSet<&str>,
        shape: Shape,
    ) -> Result<ByName, Error> {
        let by_name = |objects: Vec<Value>| {
            let wanted = objects
                .into_iter()
                .filter(|object| names.contains(object.name()));
            wanted
                .map(|object| (object.name().to_owned(), Arc::new(field_sets::fold(object))))
                .collect()
        };
        if names.len() > READ_BY_NAME {
            match self
                .client
                .list(&Scope::all(resource, namespace, shape), Freshness::Current)
                .await
            {
                Err(error) if error.is_forbidden() => {}
                listing => return Ok(by_name(listing?.items)),
            }
        }
        let reads = names
            .iter()
            .map(|name| self.client.get(resource.at(namespace, name), shape));
        Ok(by_name(
            try_join_all(reads).await?.into_iter().flatten().collect(),
        ))
    }
}

/// The webhook or policy that has refused a request.
pub(crate) fn gate_of(error: &Error) -> Option<Gate<'_>> {
    Gate::of(&error.status()?.message)
}

pub(crate) fn resolve(target: &Target) -> Result<Connection, Fault> {
    Connection::resolve(target.context.as_deref(), target.strict_kubeconfig)
        .map_err(|error| configuration(error.to_string()))
}

fn configuration(message: String) -> Fault {
    Fault::new(FaultClass::Configuration, message)
}

/// The fault for a request that failed while `doing` something, such as `read the release's record`.
pub(crate) fn failed_to(doing: &str, error: &Error) -> Fault {
    let fault = Fault::new(FaultClass::Cluster, format!("Could not {doing}: {error}"));
    if error.is_forbidden() {
        fault.advise(NEEDS_PERMISSION)
    } else {
        fault
    }
}

pub(crate) const NEEDS_PERMISSION: &str =
    "This is a permissions error: ask a cluster administrator for that right.";

fn connection_advice(error: &Error) -> &'static str {
    match error {
        Error::Credentials(_) => "Check the context's user in your kubeconfig.",
        Error::Status(status) if status.code == 401 => {
            "The server did not accept the credentials. Log in again, or check the context's user."
        }
        Error::Tls(_) => {
            "Check the certificates of the context's cluster and user in your kubeconfig."
        }
        _ => {
            "Check that the cluster is up, and that the context's server address is right and can be reached from here."
        }
    }
}
