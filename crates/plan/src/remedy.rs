//! Finds what in the set will lift a refusal by a webhook or an admission policy.
//!
//! A set that is really invalid must write nothing, so there has to be evidence: the set changes the
//! webhook's own backend, the policy or its parameters, or an object that the refusal names.

use moorline_json::Value;
use moorline_object::{Fields, GroupKind, ObjectId, kinds};
use moorline_verdict::Selector;

use crate::ObjectPlan;
use crate::needs::{Needs, has_word, mentions};

/// What has refused an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate<'a> {
    Webhook { name: &'a str, has_answered: bool },
    Conversion,
    Policy { name: &'a str, binding: &'a str },
}

/// What a policy reads.
pub enum Parameters {
    Known {
        kind: GroupKind,
        reference: Value,
    },
    None,
    /// The user may not read the policy.
    Unknown,
}

impl<'a> Gate<'a> {
    pub fn of(message: &'a str) -> Option<Self> {
        let quoted = |after: &str| message.split_once(after)?.1.split(['"', '\'']).next();
        let webhook = |after, has_answered| {
            Some(Self::Webhook {
                name: quoted(after)?,
                has_answered,
            })
        };
        let policy = || {
            let binding = quoted("with binding '").unwrap_or_default();
            Some(Self::Policy {
                name: quoted("ValidatingAdmissionPolicy '")?,
                binding,
            })
        };
        webhook("failed calling webhook \"", false)
            .or_else(|| webhook("admission webhook \"", true))
            .or_else(policy)
            .or(message
                .contains("conversion webhook for")
                .then_some(Self::Conversion))
    }

    pub fn is_down(self) -> bool {
        matches!(
            self,
            Self::Conversion
                | Self::Webhook {
                    has_answered: false,
                    ..
                }
        )
    }

    /// Whether this configuration, policy or binding is the gate.
    pub(crate) fn is(self, id: &ObjectId, object: &Value) -> bool {
        kinds::is_interceptor(&id.kind)
            && match self {
                Self::Webhook { name, .. } => object["webhooks"]
                    .items()
                    .iter()
                    .any(|it| it["name"] == name),
                Self::Policy { binding, .. } if id.kind.kind.ends_with("Binding") => {
                    id.name == binding
                }
                Self::Policy { name, .. } => id.kind.kind.ends_with("Policy") && id.name == name,
                Self::Conversion => false,
            }
    }
}

impl Parameters {
    pub fn of(policy: &Value, binding: &Value) -> Self {
        match &policy["spec"]["paramKind"] {
            Value::Null => Self::None,
            kind => Self::Known {
                kind: GroupKind::of(kind),
                reference: binding["spec"]["paramRef"].clone(),
            },
        }
    }

    fn may_be(&self, other: &ObjectPlan, refused: &ObjectId) -> bool {
        let (id, manifest) = (other.id(), &*other.declared.manifest);
        match self {
            Self::None => false,
            Self::Unknown => {
                (id.kind.is("", "ConfigMap") || kinds::is_custom(&id.kind.group))
                    && ["data", "spec"]
                        .iter()
                        .any(|key| mentions(&manifest[key], &refused.name))
            }
            Self::Known { kind, reference } => {
                let namespace = reference["namespace"]
                    .as_str()
                    .unwrap_or(refused.namespace());
                let is_selected =
                    || Selector::of_labels(&reference["selector"]).matches(manifest.labels());
                id.kind == *kind
                    && id.namespace.as_ref().is_none_or(|own| own == namespace)
                    && reference["name"]
                        .as_str()
                        .map_or_else(is_selected, |name| name == id.name)
            }
        }
    }
}

/// The name and the namespace of the Service that a failed call went to.
pub fn called_service(message: &str) -> Option<(&str, &str)> {
    let host = message.split_once("https://")?.1.split_once(".svc")?.0;
    host.split_once('.')
}

/// What has to be in place before `object` is checked again; nothing if the set changes none of it.
/// `is_blocked` says which objects a gate refuses too, and so cannot go first.
pub fn find(
    needs: &Needs,
    object: &ObjectPlan,
    (gate, message): (Gate, &str),
    parameters: &Parameters,
    is_blocked: impl Fn(&ObjectId) -> bool,
) -> Vec<ObjectId> {
    let is_gate = |other: &&ObjectPlan| {
        let states = [Some(&*other.declared.manifest), other.before.as_deref()];
        states
            .into_iter()
            .flatten()
            .any(|state| gate.is(other.id(), state))
    };
    let gates: Vec<&ObjectPlan> = needs.all.iter().filter(is_gate).collect();
    let mut remedies = needs.closure(backends(needs, &gates, gate, message));
    if gate.is_down() && !remedies.is_empty() {
        // A server may be down for want of a right, or of a way in.
        let kinds = [
            "Role",
            "ClusterRole",
            "RoleBinding",
            "ClusterRoleBinding",
            "NetworkPolicy",
        ];
        remedies.extend(kinds.iter().flat_map(|kind| needs.of_kind(kind)));
    }
    remedies.extend(gates);
    // A Service waits for its pods, so it cannot go before its workload.
    let has_pods = |other: &ObjectPlan| {
        other.id().kind.is("", "Service")
            && needs.behind(other).iter().any(|it| is_blocked(it.id()))
    };
    let is_evident = |other: &&ObjectPlan| {
        (is_named(other, object, message) && !has_pods(other))
            || parameters.may_be(other, object.id())
    };
    remedies.extend(
        needs
            .all
            .iter()
            .filter(|other| other.writes() && !gate.is_down())
            .filter(is_evident),
    );
    let services = remedies.iter().filter(|it| it.id().kind.is("", "Service"));
    remedies.extend(Vec::from_iter(services.flat_map(|it| needs.behind(it))));
    remedies.retain(|other| !is_blocked(other.id()));
    let is_mended = remedies.iter().any(|other| other.writes());
    // A workload is waited for even if it is mended only through what it reads.
    remedies.retain(|other| is_mended && (other.writes() || kinds::is_workload(&other.id().kind)));
    let mut ids: Vec<ObjectId> = remedies
        .into_iter()
        .map(|other| other.id().clone())
        .collect();
    ids.sort();
    ids.dedup();
    ids
}

/// For a custom resource that can be checked only after its CRD, which hides what else stands in its way:
/// the backends that the set changes, of the webhooks that the check will call.
pub fn foresee(needs: &Needs, object: &ObjectPlan) -> Vec<ObjectId> {
    let (Some(crd), resource) = (&object.declared.served.crd, object.declared.resource()) else {
        return Vec::new();
    };
    let configurations = [
        "ValidatingWebhookConfiguration",
        "MutatingWebhookConfiguration",
    ];
    let existing = configurations
        .iter()
        .flat_map(|kind| needs.of_kind(kind))
        .filter(|it| it.before.is_some());
    let guards = |webhook: &&Value| {
        let mut groups = webhook["rules"]
            .items()
            .iter()
            .flat_map(|rule| rule["apiGroups"].items());
        groups.any(|group| *group == *resource.group || group == "*")
    };
    let webhooks = existing
        .flat_map(|it| it.declared.manifest["webhooks"].items())
        .filter(guards);
    let mut versions = crd["spec"]["versions"].items().iter();
    let is_converted = versions.any(|it| it["storage"] == true && it["name"] != *resource.version);
    let conversion = is_converted.then_some(&crd["spec"]["conversion"]["webhook"]);
    let services = webhooks
        .chain(conversion)
        .filter_map(|webhook| service_of(needs, webhook));
    let mut backends = needs.closure(services.collect());
    backends.retain(|it| {
        it.writes() && !kinds::is_crd(&it.id().kind) && it.id().kind != object.id().kind
    });
    let has_workload = backends.iter().any(|it| kinds::is_workload(&it.id().kind));
    backends
        .into_iter()
        .filter(|_| has_workload)
        .map(|it| it.id().clone())
        .collect()
}

fn backends<'a>(
    needs: &Needs<'a>,
    gates: &[&ObjectPlan],
    gate: Gate,
    message: &str,
) -> Vec<&'a ObjectPlan> {
    let called = called_service(message).filter(|_| gate.is_down());
    let mut found =
        Vec::from_iter(called.and_then(|(name, namespace)| needs.find("Service", name, namespace)));
    let webhooks = gates
        .iter()
        .flat_map(|it| it.declared.manifest["webhooks"].items());
    for webhook in
        webhooks.filter(|it| matches!(gate, Gate::Webhook { name, .. } if it["name"] == name))
    {
        found.extend(service_of(needs, webhook));
        // Behind a URL may be any of them.
        if gate.is_down() && webhook["clientConfig"]["url"].is_string() {
            found.extend(needs.workloads().filter(|it| it.writes()));
        }
    }
    found
}

fn service_of<'a>(needs: &Needs<'a>, webhook: &Value) -> Option<&'a ObjectPlan> {
    let service = &webhook["clientConfig"]["service"];
    needs.find(
        "Service",
        service["name"].text(),
        service["namespace"].text(),
    )
}

/// Whether the refusal is about `other`, as when it misses a Secret or quotes a policy.
fn is_named(other: &ObjectPlan, refused: &ObjectPlan, message: &str) -> bool {
    let (id, own) = (other.id(), refused.id());
    let reason = message
        .split_once("denied")
        .map_or(message, |(_, reason)| reason);
    let says_kind = reason.to_lowercase().contains(&id.kind.kind.to_lowercase());
    if id.kind.is("", "Namespace") {
        // Its labels decide which gates apply.
        return other.before.is_some() && id.name == own.namespace();
    }
    let is_exception = id.kind.kind.ends_with("Exception")
        && mentions(&other.declared.manifest["spec"], &own.name);
    // A name can be any word, and the refused object's is in most messages.
    let is_policy = kinds::is_custom(&id.kind.group)
        && id.name != own.name
        && ["polic", "kyverno", "constraints"]
            .iter()
            .any(|word| id.kind.group.contains(word));
    id != own
        && (is_exception
            || (has_word(reason, &id.name) && id.kind != own.kind && (says_kind || is_policy)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gate_and_its_service_are_read_from_the_servers_words() {
        let down = r#"Internal error occurred: failed calling webhook "a.example.com": failed to call webhook: Post "https://hook.ops.svc:443/v?timeout=10s": no endpoints"#;
        assert_eq!(
            Gate::of(down),
            Some(Gate::Webhook {
                name: "a.example.com",
                has_answered: false
            })
        );
        assert_eq!(called_service(down), Some(("hook", "ops")));
        let denied = "x \"web\" is forbidden: ValidatingAdmissionPolicy 'names' with binding 'all' denied request: no";
        assert_eq!(
            Gate::of(denied),
            Some(Gate::Policy {
                name: "names",
                binding: "all"
            })
        );
        assert_eq!(Gate::of("spec.replicas: Invalid value"), None);
    }
}
