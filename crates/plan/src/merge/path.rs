//! Paths to fields, as a plan shows them: `spec.containers[name=web].image`.

use moorline_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// A map's key, or a list's index.
    Key(String),
    /// The items of a list in which this key has this value.
    Item(String, String),
    Any,
}

pub(super) type Path = Vec<Step>;

impl Step {
    pub(super) fn leads_to_key(&self, key: &str) -> bool {
        matches!(self, Self::Any) || matches!(self, Self::Key(own) if own == key)
    }

    pub(super) fn leads_to_item(&self, index: usize, item: &Value) -> bool {
        match self {
            Self::Any => true,
            Self::Key(own) => own.parse() == Ok(index),
            Self::Item(key, value) => {
                item[key] == **value || value.parse::<i64>().is_ok_and(|it| item[key] == it)
            }
        }
    }
}

/// Commas and white space separate paths. One that starts with `/` is a JSON pointer. The error is the
/// text that is no path.
pub(super) fn parse_list(text: &str) -> Result<Vec<Path>, &str> {
    let mut in_brackets = false;
    let texts = text.split(move |c: char| {
        in_brackets = (in_brackets || c == '[') && c != ']';
        !in_brackets && (c == ',' || c.is_whitespace())
    });
    // A dash is what is left of a list in YAML.
    let texts = texts.filter(|text| !["", "-"].contains(text));
    texts.map(|text| parse(text).ok_or(text)).collect()
}

pub(super) fn parse(text: &str) -> Option<Path> {
    let key = |name: &str| match name {
        "" => None,
        "*" => Some(Step::Any),
        _ => Some(Step::Key(name.to_owned())),
    };
    if let Some(pointer) = text.strip_prefix('/') {
        let unescaped = |part: &str| key(&part.replace("~1", "/").replace("~0", "~"));
        return pointer.split('/').map(unescaped).collect();
    }
    let (mut path, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        if let Some(inside) = rest.strip_prefix('[') {
            let (inside, after) = inside.split_once(']')?;
            let bare = |text: &str| text.trim_matches(['"', '\'', ' ']).to_owned();
            path.push(match inside.split_once('=') {
                Some((name, value)) => Step::Item(bare(name), bare(value)),
                None => key(&bare(inside))?,
            });
            rest = after;
        } else {
            rest = rest.strip_prefix('.').unwrap_or(rest);
            let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            path.push(key(name).filter(|_| !name.contains([']', '|', '(', '"']))?);
            rest = after;
        }
    }
    Some(path)
}

/// Whether the path leads to anything in `value`.
pub(super) fn exists(value: &Value, path: &[Step]) -> bool {
    let Some((step, rest)) = path.split_first() else {
        return true;
    };
    match value {
        Value::Object(map) => {
            (map.iter()).any(|(key, it)| step.leads_to_key(key) && exists(it, rest))
        }
        Value::Array(items) => (items.iter().enumerate())
            .any(|(index, it)| step.leads_to_item(index, it) && exists(it, rest)),
        _ => false,
    }
}

pub(super) fn remove(value: &mut Value, path: &[Step]) {
    let Some((step, rest)) = path.split_first() else {
        return;
    };
    let stays = |is_meant: bool, child: &mut Value| {
        if is_meant {
            remove(child, rest);
        }
        !is_meant || !rest.is_empty()
    };
    match value {
        Value::Object(map) => map.retain(|key, child| stays(step.leads_to_key(key), child)),
        Value::Array(items) => {
            let mut indexes = 0..;
            items.retain_mut(|it| {
                stays(
                    indexes.next().is_some_and(|at| step.leads_to_item(at, it)),
                    it,
                )
            });
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn every_way_to_write_a_path_leads_to_the_same_field() {
        let object = json!({"spec": {"ports": [{"port": 80, "a.b/c": 1}]}});
        let texts = "spec.ports[port=80][a.b/c], .spec.ports[0]['a.b/c']\r\n- spec.*[*][\"a.b/c\"]\n/spec/ports/0/a.b~1c,";
        let paths = parse_list(texts).unwrap();
        assert_eq!(paths.len(), 4);
        for path in paths {
            let mut rest = object.clone();
            remove(&mut rest, &path);
            assert_eq!(rest, json!({"spec": {"ports": [{"port": 80}]}}), "{path:?}");
            assert!(exists(&object, &path) && !exists(&rest, &path));
        }
        for mistake in [
            "spec..a",
            "spec.a[0",
            "spec.a]",
            "spec[]",
            "spec.",
            "a|select(b)",
        ] {
            assert_eq!(parse_list(mistake), Err(mistake));
        }
    }
}
