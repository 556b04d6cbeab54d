//! Built-in kinds that are in effect once they exist, unless their status says otherwise.

use moorline_json::Value;

use super::{Rule, existence};
use crate::assessment::Assessment;
use crate::context::RuleContext;
use crate::fields::Fields;
use crate::{Reason, events};

pub(super) const RULES: &[Rule] = &[
    Rule::new("", "PersistentVolume", 300, |cx| assess(cx, volume)),
    Rule::new(
        "admissionregistration.k8s.io",
        "ValidatingAdmissionPolicy",
        300,
        admission_policy,
    ),
    Rule::new(
        "certificates.k8s.io",
        "CertificateSigningRequest",
        300,
        |cx| assess(cx, signing_request),
    ),
    Rule::new("flowcontrol.apiserver.k8s.io", "FlowSchema", 300, |cx| {
        assess(cx, flow_schema)
    }),
    Rule::new("networking.k8s.io", "ServiceCIDR", 300, |cx| {
        assess(cx, service_range)
    }),
    Rule::new("storage.k8s.io", "VolumeAttachment", 300, |cx| {
        assess(cx, attachment)
    }),
];

enum Report {
    Broken(String),
    /// It may be meant, or be mended from elsewhere.
    Doubtful(String),
}

fn assess(cx: &mut RuleContext, read: fn(&Value) -> Option<Report>) -> Assessment {
    let exists = existence::unmonitored(cx);
    match read(cx.live).filter(|_| cx.policy.checks.side_reports) {
        None => exists,
        Some(Report::Doubtful(cause)) => cx.held_back(exists, Reason::NotInEffect.because(cause)),
        Some(Report::Broken(cause)) => Assessment::waiting("Exists", "not in effect")
            .with(Reason::NotInEffect.because(cause), cx.grace_or_wait()),
    }
}

fn volume(volume: &Value) -> Option<Report> {
    let status = &volume["status"];
    match status["phase"].text() {
        "Failed" => Some(Report::Broken(format!(
            "the volume has failed: {}",
            status.explanation()
        ))),
        "Released" => Some(Report::Doubtful(
            "its claim was deleted, and no other can bind it until spec.claimRef is cleared"
                .to_owned(),
        )),
        _ => None,
    }
}

/// Not every cluster runs the type checker, so it is not waited for long.
fn admission_policy(cx: &mut RuleContext) -> Assessment {
    let is_due =
        cx.policy.checks.side_reports && cx.subject.has_new("/spec") && !cx.live.is_current();
    if is_due && !cx.has_reached(cx.since.saturating_add(events::PATIENCE)) {
        return Assessment::waiting("Exists", "waiting for its expressions to be checked");
    }
    assess(cx, |policy| {
        let warning = policy["status"]["typeChecking"]["expressionWarnings"].get(0)?;
        let (field, text) = (warning["fieldRef"].text(), warning["warning"].text());
        let cause = format!(
            "{field} does not fit what it checks: {}",
            text.lines().next()?
        );
        policy.is_current().then_some(Report::Doubtful(cause))
    })
}

fn signing_request(request: &Value) -> Option<Report> {
    let name = ["Denied", "Failed"]
        .into_iter()
        .find(|name| request.condition(name).is_true())?;
    let why = request.condition(name).explanation();
    Some(Report::Broken(format!("{name} is True: {why}")))
}

fn flow_schema(schema: &Value) -> Option<Report> {
    let dangling = schema.condition("Dangling");
    dangling
        .is_true()
        .then(|| Report::Doubtful(format!("it is ignored: {}", dangling.explanation())))
}

fn service_range(range: &Value) -> Option<Report> {
    let ready = range.condition("Ready");
    ready
        .is_false()
        .then(|| Report::Broken(format!("Ready is False: {}", ready.explanation())))
}

fn attachment(attachment: &Value) -> Option<Report> {
    let error = attachment["status"]["attachError"]["message"].as_str()?;
    Some(Report::Broken(format!(
        "the volume cannot be attached: {error}"
    )))
}
