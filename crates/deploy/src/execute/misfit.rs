//! Finds all that is wrong with an object that does not fit its schema.
//!
//! The server stops at a map's first unknown field, and looks at values only once the schema fits. So
//! each misfit is mended in a copy, and the server is asked again.

use moorline_api::{Error, Mode};
use moorline_json::Value;
use moorline_object::Shape;
use moorline_plan::ObjectPlan;

use super::refusal;
use super::refusal::Complaint;
use crate::site::Site;

const ROUNDS: usize = 50;

/// What the server says about the object besides `error`.
pub(super) async fn further_complaints(
    site: &Site,
    object: &ObjectPlan,
    error: &Error,
) -> Vec<Complaint> {
    let declared = object.body();
    let mut body = declared.clone();
    let mut misfits = refusal::misfits(error);
    let mut found = Vec::new();
    for _ in 0..ROUNDS {
        if misfits.is_empty()
            || !misfits
                .iter()
                .all(|misfit| mend(&mut body, misfit).is_some())
        {
            break;
        }
        let at = object.declared.address();
        let Err(error) = site
            .client
            .apply(at, &body, Mode::DryRun, Shape::Metadata)
            .await
        else {
            break;
        };
        misfits = refusal::misfits(&error);
        // Any other complaint may follow from the mending, as that of a missing field does.
        let is_about_own_value = |complaint: &Complaint| {
            pointer(&body, &complaint.field).is_some_and(|at| {
                let value = body
                    .pointer(&at)
                    .filter(|value| !value.is_object() && !value.is_array());
                value.is_some() && value == declared.pointer(&at)
            })
        };
        match error.status() {
            Some(status) if status.code == 422 => found.extend(
                refusal::complaints(status)
                    .into_iter()
                    .filter(is_about_own_value),
            ),
            _ => found.extend(misfits.iter().cloned()),
        }
    }
    found
}

/// Gives a field the type that is expected, since it may be its item's key, or else removes it.
fn mend(body: &mut Value, misfit: &Complaint) -> Option<()> {
    let at = pointer(body, &misfit.field)?;
    let value = body.pointer_mut(&at)?;
    let expects = |kind: &str| misfit.message.contains(&format!(": expected {kind}"));
    if expects("string") {
        *value = value.to_string().into();
    } else if expects("numeric") {
        *value = value
            .as_str()
            .and_then(|text| text.parse::<i64>().ok())
            .unwrap_or(1)
            .into();
    } else {
        let (parent, key) = at.rsplit_once('/')?;
        body.pointer_mut(parent)?
            .as_object_mut()?
            .remove(&key.replace("~1", "/").replace("~0", "~"))?;
    }
    Some(())
}

/// The JSON pointer for a path such as `spec.ports[port=80,protocol=TCP].name` or `spec.ports[0].name`.
fn pointer(value: &Value, path: &str) -> Option<String> {
    match value {
        _ if path.is_empty() => Some(String::new()),
        // Keys may hold dots, so the path is matched against them, not split.
        Value::Object(map) => map.iter().find_map(|(key, child)| {
            let rest = path.trim_start_matches('.').strip_prefix(key.as_str())?;
            let rest = Some(rest).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
            Some(format!(
                "/{}{}",
                key.replace('~', "~0").replace('/', "~1"),
                pointer(child, rest)?
            ))
        }),
        Value::Array(items) => {
            let (selector, rest) = path.strip_prefix('[')?.split_once(']')?;
            items.iter().enumerate().find_map(|(index, item)| {
                let is_selected = selector.parse().map_or_else(
                    |_| has_keys(item, selector),
                    |wanted: usize| wanted == index,
                );
                is_selected.then(|| Some(format!("/{index}{}", pointer(item, rest)?)))?
            })
        }
        _ => None,
    }
}

/// The server also names keys that it defaulted, so an absent one does not rule the item out.
fn has_keys(item: &Value, selector: &str) -> bool {
    selector
        .split(',')
        .filter_map(|pair| pair.split_once('='))
        .all(|(key, wanted)| {
            item.get(key)
                .is_none_or(|own| own.to_string().trim_matches('"') == wanted.trim_matches('"'))
        })
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_path_is_followed_through_dotted_keys_and_keyed_items() {
        let body =
            json!({"a": {"b": 1}, "a.b/c": 2, "ports": [{"port": 1, "x": 0}, {"port": 2, "x": 0}]});
        let at = |path| pointer(&body, path);
        assert_eq!(at("a.b/c").as_deref(), Some("/a.b~1c"));
        assert_eq!(
            at("ports[port=2,protocol=TCP].x").as_deref(),
            Some("/ports/1/x")
        );
        assert_eq!(at("ports[0].port").as_deref(), Some("/ports/0/port"));
        assert_eq!(at("ports[2].port"), None);
    }
}
