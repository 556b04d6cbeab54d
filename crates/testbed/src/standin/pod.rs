//! The life of one pod: the order of its containers, its phase and its conditions.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::container::{ContainerRun, RECHECK, Role};
use super::events::Event;
use super::sources::Sources;
use super::spec::Pod;
use super::{EVICT_ANNOTATION, seconds};

const EVICTION: &str =
    "The node was low on resource: ephemeral-storage. Threshold quantity: 10Gi, available: 1Gi. ";
const DEADLINE: &str = "Pod was active on the node longer than the specified deadline";

pub(super) struct PodRun {
    /// Init containers first.
    pub(super) containers: Vec<ContainerRun>,
    address: String,
    admitted: Timestamp,
    mounted: bool,
    mount_error: Option<String>,
    /// How many containers have had their turn to start.
    reached: usize,
    stopping_since: Option<Timestamp>,
    /// The reason and message for which the kubelet itself failed the pod.
    failure: Option<(&'static str, &'static str)>,
    /// Each condition's value, and since when it has had it.
    transitions: HashMap<&'static str, (bool, Timestamp)>,
    events: Vec<Event>,
}

impl PodRun {
    pub(super) fn new(pod: &Pod, address: String, now: Timestamp) -> Self {
        let init = pod.spec.init_containers.iter().map(|spec| {
            let role = if spec.restart_policy == "Always" {
                Role::Sidecar
            } else {
                Role::Init
            };
            ContainerRun::new(pod, spec, role)
        });
        let main = pod
            .spec
            .containers
            .iter()
            .map(|spec| ContainerRun::new(pod, spec, Role::Main));
        Self {
            containers: init.chain(main).collect(),
            address,
            admitted: now,
            mounted: false,
            mount_error: None,
            reached: 0,
            stopping_since: None,
            failure: None,
            transitions: HashMap::new(),
            events: Vec::new(),
        }
    }

    /// Whether a container is yet to start, for which the sources must be current.
    pub(super) fn reads_sources(&self) -> bool {
        self.stopping_since.is_none()
            && self.containers.iter().any(|container| !container.has_run())
    }

    /// Moves on to `now`, and gives the time of the next change that will come by itself.
    pub(super) fn advance(
        &mut self,
        pod: &Pod,
        sources: &Sources,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let deadline = pod
            .spec
            .active_deadline_seconds
            .map(|limit| self.admitted + Duration::from_secs(limit.into()));
        if self.stopping_since.is_none() {
            if pod.metadata.annotations.contains_key(EVICT_ANNOTATION) {
                self.fail("Evicted", EVICTION);
            } else if deadline.is_some_and(|deadline| deadline <= now) {
                self.fail("DeadlineExceeded", DEADLINE);
            }
        }
        let deleted = pod.metadata.deletion_grace_period_seconds.is_some();
        if self.stopping_since.is_none() && self.failure.is_none() && !deleted {
            let next = self.run(pod, sources, now);
            if !self.has_finished() {
                return next.into_iter().chain(deadline).min();
            }
        }
        let asked = *self.stopping_since.get_or_insert(now);
        let grace = if self.is_evicted() {
            0
        } else {
            pod.metadata.deletion_grace_period_seconds.unwrap_or(30)
        };
        let grace = Duration::from_secs(grace.into());
        self.containers
            .iter_mut()
            .filter_map(|container| container.stop(asked, grace, now))
            .min()
    }

    pub(super) fn is_over(&self) -> bool {
        self.stopping_since.is_some()
            && self
                .containers
                .iter()
                .all(|container| container.running().is_none())
    }

    pub(super) fn take_events(&mut self) -> Vec<Event> {
        let of_containers = self
            .containers
            .iter_mut()
            .flat_map(|container| container.events.drain(..));
        self.events.drain(..).chain(of_containers).collect()
    }

    pub(super) fn status(&mut self, pod: &Pod, now: Timestamp) -> Value {
        let conditions: Vec<_> = self.conditions(pod).into_iter().map(|(kind, holds, reason, message)| {
            let transition = self.transitions.entry(kind).or_insert((holds, now));
            if transition.0 != holds {
                *transition = (holds, now);
            }
            json!({
                "type": kind, "status": if holds { "True" } else { "False" }, "reason": reason, "message": message,
                "lastTransitionTime": seconds(transition.1), "observedGeneration": pod.metadata.generation,
            })
        }).collect();
        let statuses = |main: bool| -> Vec<_> {
            self.containers
                .iter()
                .filter(|container| (container.role == Role::Main) == main)
                .map(ContainerRun::status)
                .collect()
        };
        let mut status = json!({
            "observedGeneration": pod.metadata.generation,
            "phase": self.phase(),
            "reason": self.failure.map(|(reason, _)| reason),
            "message": self.failure.map(|(_, message)| message),
            "conditions": conditions,
            "startTime": seconds(self.admitted),
            "hostIP": "127.0.0.1",
            "hostIPs": [{"ip": "127.0.0.1"}],
            "initContainerStatuses": statuses(false),
            "containerStatuses": statuses(true),
        });
        if self.mounted {
            status["podIP"] = json!(self.address);
            status["podIPs"] = json!([{"ip": self.address}]);
        }
        status
    }

    fn run(&mut self, pod: &Pod, sources: &Sources, now: Timestamp) -> Option<Timestamp> {
        if !self.mounted
            && let Some(error) = sources.mount_error(pod)
        {
            if self.mount_error.replace(error.clone()).as_ref() != Some(&error) {
                self.events.push(Event::pod_warning("FailedMount", error));
            }
            return Some(now + RECHECK);
        }
        self.mounted = true;
        let mut changes = Vec::new();
        for (index, container) in self.containers.iter_mut().enumerate() {
            if index > self.reached {
                break;
            }
            changes.extend(container.advance(pod, sources, now));
            let lets_next_start = match container.role {
                Role::Init => container.is_ready(),
                Role::Sidecar => container.is_started(),
                Role::Main => true,
            };
            if lets_next_start {
                self.reached = self.reached.max(index + 1);
            }
        }
        changes.into_iter().min()
    }

    fn fail(&mut self, reason: &'static str, message: &'static str) {
        self.failure = Some((reason, message));
        self.events.push(Event {
            warning: reason == "Evicted",
            ..Event::pod_warning(reason, message.to_owned())
        });
    }

    fn is_evicted(&self) -> bool {
        self.failure.is_some_and(|(reason, _)| reason == "Evicted")
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &ContainerRun> {
        self.containers
            .iter()
            .filter(move |container| container.role == role)
    }

    fn has_finished(&self) -> bool {
        self.with_role(Role::Init)
            .any(|init| init.final_code().is_some_and(|code| code != 0))
            || self
                .with_role(Role::Main)
                .all(|main| main.final_code().is_some())
    }

    fn phase(&self) -> &'static str {
        let succeeded = || {
            self.with_role(Role::Main)
                .all(|main| main.final_code() == Some(0))
        };
        if self.is_over() {
            if self.failure.is_none() && succeeded() {
                "Succeeded"
            } else {
                "Failed"
            }
        } else if self.with_role(Role::Main).all(ContainerRun::has_run) {
            "Running"
        } else {
            "Pending"
        }
    }

    /// Each condition's type, whether it holds, its reason and its message.
    fn conditions(
        &self,
        pod: &Pod,
    ) -> Vec<(&'static str, bool, Option<&'static str>, Option<String>)> {
        let names = |select: &dyn Fn(usize, &ContainerRun) -> bool| {
            let selected = self
                .containers
                .iter()
                .enumerate()
                .filter(|(index, container)| select(*index, container));
            let names: Vec<_> = selected
                .map(|(_, container)| container.spec.name.as_str())
                .collect();
            (!names.is_empty()).then(|| names.join(" "))
        };
        let incomplete =
            names(&|index, container| container.role != Role::Main && index >= self.reached)
                .map(|names| format!("containers with incomplete status: [{names}]"));
        let unready = names(&|_, container| container.role != Role::Init && !container.is_ready())
            .map(|names| format!("containers with unready status: [{names}]"));
        let phase = self.phase();
        let initialized = match incomplete {
            Some(message) => (false, Some("ContainersNotInitialized"), Some(message)),
            None => (true, (phase == "Succeeded").then_some("PodCompleted"), None),
        };
        let containers = match (phase, unready) {
            ("Succeeded", _) => (false, Some("PodCompleted"), None),
            ("Failed", _) => (false, Some("PodFailed"), None),
            (_, Some(message)) => (false, Some("ContainersNotReady"), Some(message)),
            (_, None) => (true, None, None),
        };
        let ready = match closed_gate(pod) {
            Some(message) if containers.0 => (false, Some("ReadinessGatesNotReady"), Some(message)),
            _ => containers.clone(),
        };
        let mut conditions = vec![
            (
                "PodReadyToStartContainers",
                self.mounted && !self.is_over(),
                None,
                None,
            ),
            ("Initialized", initialized.0, initialized.1, initialized.2),
            ("Ready", ready.0, ready.1, ready.2),
            ("ContainersReady", containers.0, containers.1, containers.2),
            ("PodScheduled", true, None, None),
        ];
        if self.is_evicted() {
            conditions.push((
                "DisruptionTarget",
                true,
                Some("TerminationByKubelet"),
                Some(EVICTION.to_owned()),
            ));
        }
        conditions
    }
}

fn closed_gate(pod: &Pod) -> Option<String> {
    pod.spec.readiness_gates.iter().find_map(|gate| {
        let gate = &gate["conditionType"];
        match pod
            .status
            .conditions
            .iter()
            .find(|condition| *gate == condition.kind)
        {
            None => Some(format!(
                "corresponding condition of pod readiness gate {gate} does not exist."
            )),
            Some(condition) if condition.status == "True" => None,
            Some(condition) => Some(format!(
                "the status of pod readiness gate {gate} is not \"True\", but {}",
                condition.status
            )),
        }
    })
}
