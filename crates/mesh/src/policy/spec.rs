//! Reads a NetworkPolicy. What cannot be understood allows nothing, and isolates all that it might.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use moorline_json::{Value, from_value};
use serde::{Deserialize, Serialize};

use crate::network::same_family;

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Policy {
    pub(super) pods: Selector,
    /// `None` if it does not isolate in that direction.
    pub(super) ingress: Option<Vec<Rule>>,
    pub(super) egress: Option<Vec<Rule>>,
    pub is_understood: bool,
}

/// `None` matches everything, and an empty list nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Rule {
    pub peers: Option<Vec<Peer>>,
    pub ports: Option<Vec<(Protocol, Port)>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Peer {
    /// With no selector of namespaces, in the policy's own.
    Pods(Option<Selector>, Selector),
    /// With its exceptions.
    Block(IpNet, Vec<IpNet>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Port {
    Range(u16, u16),
    Named(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Selector {
    match_labels: Labels,
    match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Expression {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Policy {
    pub(crate) fn read(object: &Value) -> Self {
        let spec = &object["spec"];
        let selector = match &spec["podSelector"] {
            Value::Null => Some(Selector::default()),
            selector => Selector::read(selector),
        };
        let mut is_understood = selector.is_some();
        let types = items(&spec["policyTypes"]);
        let mut direction = |name: &str, by_default: bool, rules: &str, peers: &str| {
            let isolates = types.contains(&name.into()) || (types.is_empty() && by_default);
            let rules = items(&spec[rules]).iter().filter(|_| selector.is_some());
            let rules = rules.map(|rule| Rule {
                peers: alternatives(&rule[peers], Peer::read, &mut is_understood),
                ports: alternatives(&rule["ports"], port, &mut is_understood),
            });
            isolates.then(|| rules.collect())
        };
        let has_egress = !items(&spec["egress"]).is_empty();
        Self {
            ingress: direction("Ingress", true, "ingress", "from"),
            egress: direction("Egress", has_egress, "egress", "to"),
            pods: selector.unwrap_or_default(),
            is_understood,
        }
    }
}

fn alternatives<T>(
    list: &Value,
    read: fn(&Value) -> Option<T>,
    is_understood: &mut bool,
) -> Option<Vec<T>> {
    let written = items(list);
    let known: Vec<_> = written.iter().filter_map(read).collect();
    *is_understood &= known.len() == written.len();
    (!written.is_empty()).then_some(known)
}

impl Peer {
    fn read(peer: &Value) -> Option<Self> {
        let network = |text: &Value| Some(text.as_str()?.parse::<IpNet>().ok()?.trunc());
        if let block @ Value::Object(_) = &peer["ipBlock"] {
            let cidr = network(&block["cidr"])?;
            // To Kubernetes, `::ffff:10.0.0.0/120` can be an exception from an IPv4 block.
            let is_alike = |it: &IpNet| same_family(it.addr(), cidr.addr());
            let except = items(&block["except"])
                .iter()
                .map(|it| network(it).filter(is_alike));
            return Some(Self::Block(cidr, except.collect::<Option<_>>()?));
        }
        let selector = |field: &str| match &peer[field] {
            Value::Null => Some(None),
            selector => Selector::read(selector).map(Some),
        };
        match (selector("namespaceSelector")?, selector("podSelector")?) {
            (None, None) => None,
            (namespaces, pods) => Some(Self::Pods(namespaces, pods.unwrap_or_default())),
        }
    }
}

fn port(entry: &Value) -> Option<(Protocol, Port)> {
    let port = match (&entry["port"], &entry["endPort"]) {
        (Value::Null, Value::Null) => Port::Range(0, u16::MAX),
        (Value::String(name), Value::Null) => Port::Named(name.to_string()),
        (only, Value::Null) => Port::Range(number(only)?, number(only)?),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then_some(Port::Range(first, last))?
        }
    };
    Some((Protocol::read(&entry["protocol"])?, port))
}

impl Protocol {
    pub(super) fn read(word: &Value) -> Option<Self> {
        match word.as_str() {
            None | Some("TCP") => Some(Self::Tcp),
            Some("UDP") => Some(Self::Udp),
            Some("SCTP") => Some(Self::Sctp),
            Some(_) => None,
        }
    }

    pub(super) fn keyword(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Sctp => "sctp",
        }
    }
}

impl Selector {
    fn read(selector: &Value) -> Option<Self> {
        from_value::<Self>(selector).ok()
    }

    pub(super) fn matches(&self, labels: &Labels) -> bool {
        let holds = |expression: &Expression| {
            let value = labels.get(&expression.key);
            let is_listed = value.is_some_and(|value| expression.values.contains(value));
            match expression.operator {
                Operator::In => is_listed,
                Operator::NotIn => !is_listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        let mut wanted = self.match_labels.iter();
        wanted.all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}

pub(crate) fn labels(object: &Value) -> Labels {
    from_value::<Labels>(&object["metadata"]["labels"]).unwrap_or_default()
}

pub(super) fn number(port: &Value) -> Option<u16> {
    port.as_u64()?.try_into().ok()
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
