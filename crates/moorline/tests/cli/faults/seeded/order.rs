//! Holds up the first write of each dependent release, to see whether what it needs has passed.

use std::sync::{Arc, OnceLock};

use moorline_testbed::proxy::Request;

use super::release::Release;
use super::revision::Revision;
use super::snapshot::{KINDS, objects_in, shortfall, staying};
use crate::faults::text;

pub(super) struct Order {
    revisions: Arc<[Revision]>,
    /// For each release that has been written to, what was wrong at the time.
    findings: Vec<OnceLock<Option<String>>>,
}

impl Order {
    pub(super) fn new(revisions: &Arc<[Revision]>) -> Self {
        Self {
            revisions: revisions.clone(),
            findings: revisions.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    pub(super) fn observe(&self, request: &Request) {
        for (revision, finding) in self.revisions.iter().zip(&self.findings) {
            let release = &revision.release;
            if !release.needs.is_empty() && writes_to(release, request) {
                finding.get_or_init(|| self.unmet_need(release, request));
            }
        }
    }

    /// Gives the number of dependents that were written to.
    pub(super) fn assert_kept(&self) -> usize {
        let findings = Vec::from_iter(self.findings.iter().filter_map(OnceLock::get));
        if let Some(finding) = findings.iter().copied().flatten().next() {
            panic!("{finding}");
        }
        findings.len()
    }

    fn unmet_need(&self, release: &Release, request: &Request) -> Option<String> {
        let is_needed = |it: &&Revision| release.needs.contains(&it.release.name);
        self.revisions.iter().filter(is_needed).find_map(|needed| {
            let now = staying(objects_in(&needed.release.namespaces));
            let cause = shortfall(needed, &now)?;
            let (method, path, name) = (&request.method, &request.path, needed.release.name);
            Some(format!(
                "{method} {path} came before {name} had passed: {cause}"
            ))
        })
    }
}

/// To one of its objects, or to its record.
fn writes_to(release: &Release, request: &Request) -> bool {
    let words = Vec::from_iter(request.path.split('/').skip_while(|it| *it != "namespaces"));
    let (plural, name) = match words[..] {
        _ if !request.is_write() => return false,
        [_, _, plural, name, ..] => (plural, name.to_owned()),
        [_, _, plural] => {
            let metadata = &request.json()["metadata"];
            let name = text(&metadata["name"]) + &text(&metadata["generateName"]);
            (plural, name)
        }
        _ => return false,
    };
    let name = name.trim_start_matches("moorline.");
    KINDS.iter().any(|(_, known)| *known == plural) && name.starts_with(release.name)
}
