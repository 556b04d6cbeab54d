//! Puts variables in the place of `${name}`.

use std::collections::BTreeMap;

use moorline_manifest::fields::Mistakes;
use moorline_manifest::yaml::{Node, Value};

pub(crate) type Variables = BTreeMap<String, Value>;

/// A text that is one variable and nothing else takes that variable's type. `$${` is `${`.
pub(crate) fn substitute(node: &Node, variables: &Variables, mistakes: &mut Mistakes) -> Node {
    let mut within = |item: &Node| substitute(item, variables, mistakes);
    let value = match &node.value {
        Value::Sequence(items) => Value::Sequence(items.iter().map(within).collect()),
        Value::Mapping(entries) => Value::Mapping(
            entries
                .iter()
                .map(|(key, it)| (key.clone(), within(it)))
                .collect(),
        ),
        Value::String(text) if text.contains("${") => {
            expand(text, variables).unwrap_or_else(|message| {
                mistakes.add(node.line, message);
                // A name that passes as anything spares further mistakes about the same place.
                Value::String("unknown".into())
            })
        }
        other => other.clone(),
    };
    Node {
        line: node.line,
        value,
    }
}

fn expand(text: &str, variables: &Variables) -> Result<Value, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            (expanded, rest) = (expanded + before + "${", after);
            continue;
        }
        let (name, after) = after
            .split_once('}')
            .ok_or("a ${ is not closed; write $${ for those two characters")?;
        let value = variables
            .get(name)
            .ok_or_else(|| unknown(name, variables))?;
        if text.len() == name.len() + "${}".len() {
            return Ok(value.clone());
        }
        expanded += before;
        expanded += &as_text(value).ok_or_else(|| {
            format!(
                "the variable {name} is {}, and cannot be part of a text",
                value.description()
            )
        })?;
        rest = after;
    }
    Ok(Value::String((expanded + rest).into()))
}

/// Variables and options become text, so `1.10` must not be read as 1.1, nor a variable's `no` as false.
pub(crate) fn check_spelling(root: &Node, text: &str, mistakes: &mut Mistakes) {
    fn values(node: Option<&Node>) -> impl Iterator<Item = &Node> {
        node.and_then(Node::as_mapping)
            .unwrap_or_default()
            .iter()
            .map(|(_, it)| it)
    }
    let variables = values(root.get("environments")).flat_map(|it| values(it.get("variables")));
    let releases = root
        .get("releases")
        .and_then(Node::as_sequence)
        .unwrap_or_default();
    let options = releases
        .iter()
        .flat_map(|it| values(it.get("options")))
        .filter(|it| !matches!(it.value, Value::Bool(_)));
    let lines = Vec::from_iter(text.lines());
    for node in variables.chain(options).filter(|it| it.as_str().is_none()) {
        let (Some(read), Some(line)) = (as_text(&node.value), lines.get(node.line.wrapping_sub(1)))
        else {
            continue;
        };
        let mut words = line.split(|it: char| it.is_whitespace() || ":,{}[]".contains(it));
        if !words.any(|it| it == read || it.starts_with('*')) {
            mistakes.add(
                node.line,
                format!("YAML reads a value here as {read}; write that, or put it in quotes"),
            );
        }
    }
}

pub(crate) fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.to_string()),
        Value::Int(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Bool(switch) => Some(switch.to_string()),
        _ => None,
    }
}

fn unknown(name: &str, variables: &Variables) -> String {
    let name = String::from_iter(name.chars().take(40));
    let known = match variables.is_empty() {
        true => "only environments set variables".to_owned(),
        false => format!(
            "there are {}",
            Vec::from_iter(variables.keys().map(String::as_str)).join(", ")
        ),
    };
    format!("there is no variable {name:?}; {known}, and $${{ stands for ${{")
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_lone_variable_keeps_its_type_and_a_value_is_never_expanded_again() {
        let variables = Variables::from([
            ("n".into(), Value::Int(2)),
            ("t".into(), Value::String("${n}".into())),
        ]);
        let expanded =
            |text| expand(text, &variables).map(|value| Node { line: 1, value }.to_json());
        assert_eq!(expanded("${n}"), Ok(json!(2)));
        assert_eq!(expanded("a${n}${t} $${n} $x"), Ok(json!("a2${n} ${n} $x")));
        assert!(expanded("${m}").is_err() && expanded("${n").is_err());
    }
}
