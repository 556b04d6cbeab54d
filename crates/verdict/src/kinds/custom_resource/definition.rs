//! What a CRD tells about the status that its instances will have.

use moorline_json::Value;

use crate::context::RuleContext;
use crate::fields::Fields;
use crate::operators::{Health, Reading};

const HEADLINES: [&str; 3] = ["Ready", "Available", "Healthy"];

pub(super) fn meaning_of_silence(cx: &RuleContext, silence: Reading) -> Reading {
    let has_none = cx.live["status"].is_null();
    let schema = version(cx).map(|version| &version["schema"]["openAPIV3Schema"]);
    let may_have_one =
        cx.subject.has_status || schema.is_none_or(|it| !it["properties"]["status"].is_null());
    let shows_phase = columns(cx).any(|path| [".status.phase", ".status.state"].contains(&path));
    if has_none && !may_have_one {
        Reading::new(Health::Inert, "")
    } else if lacks_headline(cx) || (has_none && shows_phase) {
        Reading::new(Health::Working, "it has yet to report its health")
    } else {
        silence
    }
}

/// Whether `kubectl get` has a column for a condition such as `Ready`, and the object has none of them.
pub(super) fn lacks_headline(cx: &RuleContext) -> bool {
    let is_shown = |name: &&str| {
        let quoted = [format!("\"{name}\""), format!("'{name}'")];
        columns(cx).any(|path| {
            path.starts_with(".status.conditions") && quoted.iter().any(|it| path.contains(it))
        })
    };
    let mut shown = HEADLINES.into_iter().filter(is_shown).peekable();
    shown.peek().is_some() && shown.all(|name| cx.live.condition(name).is_null())
}

fn columns<'a>(cx: &RuleContext<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let columns = version(cx).map_or(&[][..], |it| it["additionalPrinterColumns"].items());
    columns.iter().map(|column| column["jsonPath"].text())
}

fn version<'a>(cx: &RuleContext<'a>) -> Option<&'a Value> {
    let name = cx.live["apiVersion"].text().rsplit('/').next()?;
    let versions = cx.subject.crd.as_deref()?["spec"]["versions"].items();
    versions.iter().find(|version| version["name"] == name)
}
