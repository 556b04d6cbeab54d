//! Reads the annotations that make an object a hook: ours, Helm's and Argo CD's.

use moorline_json::Value;
use moorline_object::{Fields, fields};
use moorline_verdict::annotations::Finding;

use super::finding;

/// Every hook is stored with this one, so that a revision from before hooks ran has none.
pub const OURS: &str = "moorline.dev/hook";
pub const HELMS: &str = "helm.sh/hook";
const ARGOS: &str = "argocd.argoproj.io/hook";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    PreInstall,
    PreUpgrade,
    PreRollback,
    PreDelete,
    Sync,
    PostInstall,
    PostUpgrade,
    PostRollback,
    PostDelete,
    Failure,
    Test,
}

const EVENTS: [(&str, HookEvent); 12] = [
    ("pre-install", HookEvent::PreInstall),
    ("pre-upgrade", HookEvent::PreUpgrade),
    ("pre-rollback", HookEvent::PreRollback),
    ("pre-delete", HookEvent::PreDelete),
    ("sync", HookEvent::Sync),
    ("post-install", HookEvent::PostInstall),
    ("post-upgrade", HookEvent::PostUpgrade),
    ("post-rollback", HookEvent::PostRollback),
    ("post-delete", HookEvent::PostDelete),
    ("failure", HookEvent::Failure),
    ("test", HookEvent::Test),
    ("test-success", HookEvent::Test),
];

const ARGO_EVENTS: [(&str, &str); 6] = [
    ("PreSync", "pre-install,pre-upgrade"),
    ("Sync", "sync"),
    ("PostSync", "post-install,post-upgrade"),
    ("SyncFail", "failure"),
    ("PreDelete", "pre-delete"),
    ("PostDelete", "post-delete"),
];

const POLICIES: [[&str; 2]; 3] = [
    ["before-hook-creation", "BeforeHookCreation"],
    ["hook-succeeded", "HookSucceeded"],
    ["hook-failed", "HookFailed"],
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    pub events: Vec<HookEvent>,
    pub weight: i64,
    pub is_helms: bool,
    pub has_policy: bool,
    /// Whether an earlier one is deleted before it is made.
    pub replaces: bool,
    pub goes_on_success: bool,
    pub goes_on_failure: bool,
}

impl HookEvent {
    pub fn name(self) -> &'static str {
        let row = EVENTS.iter().find(|(_, event)| *event == self);
        row.map_or("", |(name, _)| name)
    }

    pub fn named(word: &str) -> Option<Self> {
        let row = EVENTS
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(word));
        row.map(|(_, event)| *event)
    }
}

impl Hook {
    pub fn of(manifest: &Value) -> Option<Self> {
        let events = manifest.annotation(OURS).as_str()?;
        let is_helms = manifest.annotation(HELMS) == events;
        let setting = |ours: &str, argos: &str| {
            let helms = format!("helm.sh/{ours}");
            let argos = (!is_helms).then(|| format!("argocd.argoproj.io/{argos}"));
            let keys = [Some(format!("moorline.dev/{ours}")), argos, Some(helms)];
            let mut keys = keys.into_iter().flatten();
            keys.find_map(|key| manifest.annotation(&key).as_str())
        };
        let policy = setting("hook-delete-policy", "hook-delete-policy").unwrap_or_default();
        let [replaces, goes_on_success, goes_on_failure] = POLICIES.map(|names| {
            words(policy).any(|word| names.iter().any(|name| name.eq_ignore_ascii_case(word)))
        });
        let has_policy = words(policy).next().is_some();
        let weight = setting("hook-weight", "sync-wave");
        Some(Self {
            events: words(events).filter_map(HookEvent::named).collect(),
            weight: weight.and_then(|it| it.trim().parse().ok()).unwrap_or(0),
            is_helms,
            has_policy,
            replaces: replaces || !has_policy,
            goes_on_success,
            goes_on_failure,
        })
    }

    /// By Helm's names.
    pub fn policies(&self) -> Vec<&'static str> {
        let chosen = [self.replaces, self.goes_on_success, self.goes_on_failure];
        let rows = POLICIES.iter().zip(chosen);
        rows.filter_map(|([name, _], is_chosen)| is_chosen.then_some(*name))
            .collect()
    }
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|it| !it.is_empty())
}

/// Whether any tool has it for a hook.
pub fn is_marked(object: &Value) -> bool {
    [OURS, HELMS, ARGOS]
        .iter()
        .any(|key| object.annotation(key).is_string())
}

/// Argo CD applies no such object.
pub(super) fn is_skipped(manifest: &Value) -> bool {
    manifest.annotation(OURS).is_null() && manifest.annotation(ARGOS).text().trim() == "Skip"
}

/// Gives a hook of Argo CD's our annotation, and checks ours.
pub(super) fn adopt(manifest: &mut Value) -> Vec<Finding> {
    let mistake = |key: &str, problem: String| {
        finding(
            format!("metadata.annotations[{key}]"),
            format!("{key} {problem}"),
        )
    };
    if let (None, Some(phases)) = (
        manifest.annotation(OURS).as_str(),
        manifest.annotation(ARGOS).as_str(),
    ) {
        let ours = |word| ARGO_EVENTS.iter().find(|(name, _)| *name == word);
        let events: Option<Vec<_>> = words(phases).map(|it| Some(ours(it)?.1)).collect();
        let Some(events) = events.filter(|events| !events.is_empty()) else {
            let known = ARGO_EVENTS.map(|(name, _)| name).join(", ");
            return vec![mistake(ARGOS, format!("must be Skip, or of {known}"))];
        };
        fields::set(
            manifest,
            &["metadata", "annotations", OURS],
            events.join(",").into(),
        );
    }
    let mut findings = Vec::new();
    let own = |name: &str| manifest.annotation(name).as_str();
    let is_unknown = |word| HookEvent::named(word).is_none();
    if own(OURS).is_some_and(|it| words(it).next().is_none() || words(it).any(is_unknown)) {
        let known = Vec::from_iter(EVENTS.iter().take(11).map(|(name, _)| *name)).join(", ");
        findings.push(mistake(OURS, format!("must be a list of these: {known}")));
    }
    let (weight, policy) = (
        "moorline.dev/hook-weight",
        "moorline.dev/hook-delete-policy",
    );
    if own(weight).is_some_and(|it| it.trim().parse::<i64>().is_err()) {
        findings.push(mistake(weight, "must be a whole number".into()));
    }
    let known = POLICIES.map(|[name, _]| name);
    if own(policy).is_some_and(|it| words(it).any(|word| !known.contains(&word))) {
        let known = known.join(", ");
        findings.push(mistake(policy, format!("must be a list of these: {known}")));
    }
    findings
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    fn read(annotations: Value) -> Result<Option<Hook>, usize> {
        let mut manifest = json!({"metadata": {"annotations": annotations}});
        match adopt(&mut manifest).len() {
            0 => Ok(Hook::of(&manifest)),
            mistakes => Err(mistakes),
        }
    }

    #[test]
    fn argos_annotations_mean_what_ours_do() {
        let argos = json!({
            ARGOS: "PreSync",
            "argocd.argoproj.io/sync-wave": "-2",
            "argocd.argoproj.io/hook-delete-policy": "HookSucceeded",
        });
        let ours = json!({
            OURS: "pre-install, pre-upgrade",
            "moorline.dev/hook-weight": "-2",
            "moorline.dev/hook-delete-policy": "hook-succeeded",
        });
        let hook = read(ours).unwrap().unwrap();
        assert_eq!((hook.weight, hook.policies()), (-2, vec!["hook-succeeded"]));
        assert_eq!(read(argos), Ok(Some(hook)));
    }

    #[test]
    fn helms_annotation_alone_makes_no_hook_and_a_misspelt_event_is_refused() {
        assert_eq!(read(json!({HELMS: "pre-install"})), Ok(None));
        assert_eq!(read(json!({OURS: "pre-instal"})), Err(1));
        assert_eq!(read(json!({ARGOS: "Presync"})), Err(1));
        let loose = json!({HELMS: "test", OURS: "test", "helm.sh/hook-weight": "x"});
        assert_eq!(read(loose).unwrap().unwrap().weight, 0);
    }
}
