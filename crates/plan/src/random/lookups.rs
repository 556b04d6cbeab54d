//! What a render has looked up, so that a later one can tell whether that has changed.

use moorline_json::{Value, json};
use moorline_object::{Fields, Resource, fields};

use crate::{Declared, digest, record};

/// One object, or all of a kind.
pub struct Lookup {
    pub resource: Resource,
    pub namespace: String,
    pub name: Option<String>,
}

impl Lookup {
    /// By the path of a request. `None` for discovery.
    pub fn of(path: &str) -> Option<Self> {
        let parts = path
            .split('/')
            .skip_while(|it| !matches!(*it, "api" | "apis"));
        let parts = Vec::from_iter(parts);
        let (group, version, rest) = match &parts[..] {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return None,
        };
        let (namespace, plural, name) = match rest {
            ["namespaces", namespace, plural, name @ ..] => (*namespace, *plural, name),
            [plural, name @ ..] => ("", *plural, name),
            [] => return None,
        };
        Some(Self {
            resource: Resource {
                namespaced: !namespace.is_empty(),
                ..Resource::namespaced(group, version, plural, plural)
            },
            namespace: namespace.to_owned(),
            name: name.first().map(|it| (*it).to_owned()),
        })
    }

    /// What `live` can tell a template that the `set` has not put there.
    pub fn news(&self, live: &Value, set: &[Declared]) -> Option<Value> {
        if live["type"] == record::SECRET_TYPE || live["type"] == "helm.sh/release.v1" {
            return None;
        }
        let (metadata, resource) = (&live["metadata"], &self.resource);
        let own = set.iter().find(|it| {
            (&it.resource().group, &it.resource().plural) == (&resource.group, &resource.plural)
                && (it.id.namespace(), &*it.id.name) == (metadata["namespace"].text(), live.name())
        });
        if let Some(own) = own {
            let mut data = live["data"].as_object()?.clone();
            data.retain(|key, _| own.manifest["data"].get(key).is_none());
            return (!data.is_empty()).then(|| json!([live.name(), data]));
        }
        let mut news = live.clone();
        for path in [
            ["metadata", "resourceVersion"],
            ["metadata", "managedFields"],
            ["status", "conditions"],
        ] {
            fields::remove(&mut news, &path);
        }
        Some(news)
    }
}

/// All that a render's lookups have found.
#[derive(Default)]
pub struct Findings {
    digests: Vec<String>,
    /// Seconds since 1970.
    last_write: Option<i64>,
}

impl Findings {
    pub fn add(&mut self, live: &Value, news: &Value) {
        self.digests.push(digest::of(news));
        let writes = live["metadata"]["managedFields"].items().iter();
        let times = writes
            .filter_map(|it| it["time"].time())
            .chain(live.created());
        self.last_write = self.last_write.max(times.map(|it| it.as_second()).max());
    }

    /// Something could not be read, so it counts as changed.
    pub fn add_unknown(&mut self) {
        self.digests
            .push(digest::random_text(digest::HEX_DIGITS, 32));
        self.last_write = Some(i64::MAX);
    }

    pub fn digest(&self) -> Option<String> {
        let digests = std::collections::BTreeSet::from_iter(&self.digests);
        (!digests.is_empty()).then(|| digest::of(&digests))
    }

    /// Helm stores nothing of its lookups, so for its revisions the time must tell.
    pub fn are_new_to(&self, revision: &record::Revision) -> bool {
        match revision.chart.as_ref().filter(|it| it.inputs.is_some()) {
            Some(rendered) => rendered.looked_up != self.digest(),
            None => self.last_write >= Some(revision.started),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_an_object_a_list_or_nothing() {
        let read = |path| {
            let it = Lookup::of(path)?;
            let list = it.resource.collection_path(&it.namespace);
            Some(format!("{list} {}", it.name.unwrap_or_default()))
        };
        for (path, expected) in [
            (
                "/k8s/c-1/api/v1/namespaces/api/secrets/db",
                "/api/v1/namespaces/api/secrets db",
            ),
            ("/api/v1/namespaces/shop", "/api/v1/namespaces shop"),
            ("/apis/apps/v1/deployments", "/apis/apps/v1/deployments "),
        ] {
            assert_eq!(read(path).unwrap(), expected);
        }
        assert!(
            ["/version", "/apis", "/api/v1", "/apis/apps/v1"]
                .map(read)
                .iter()
                .all(Option::is_none)
        );
    }
}
