//! What the judges of an unchanged set will ask for, so that it can be listed along with the set.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use moorline_object::kinds;
use moorline_plan::Declared;
use moorline_verdict::{
    Cluster, Filter, Found, Judge, Now, Policy, Query, Subject, Unknown, Write,
};

/// With more, the lists would grow old while the set is planned, and be made again.
pub(crate) const MOST_OBJECTS: usize = 2000;

/// A cluster in which one object is as declared, and all else is still loading.
struct Probe<'a> {
    object: &'a Declared,
    queries: &'a RefCell<BTreeSet<Query>>,
}

impl Cluster for Probe<'_> {
    fn find(&self, query: &Query) -> Found {
        match &query.filter {
            Filter::Name(name)
                if query.kind == self.object.id.kind && *name == self.object.id.name =>
            {
                return Ok(vec![self.object.manifest.clone()]);
            }
            Filter::Labels(_) => drop(self.queries.borrow_mut().insert(query.clone())),
            Filter::Name(_) | Filter::Whole(_) => {}
        }
        Err(Unknown::Loading)
    }
}

/// A wrong guess costs one list, and a missing one a round trip.
pub(crate) fn first_queries(set: &[Declared], policy: &Policy) -> BTreeSet<Query> {
    let queries = RefCell::default();
    let now = Now {
        elapsed: Duration::ZERO,
        server: Default::default(),
    };
    let has_pods = |it: &&Declared| {
        let kind = &it.id.kind;
        kind.is("", "Service") || (kind.group == "apps" && kinds::is_workload(kind))
    };
    for object in set.iter().filter(has_pods) {
        let subject = Subject {
            write: Write::Unchanged,
            has_status: object.resource().has_status,
            ..Subject::changed(
                object.id.clone(),
                object.manifest.clone(),
                object.manifest.clone(),
            )
        };
        let probe = Probe {
            object,
            queries: &queries,
        };
        Judge::new(subject, policy, now.elapsed).judge(&probe, now);
    }
    queries.into_inner()
}
