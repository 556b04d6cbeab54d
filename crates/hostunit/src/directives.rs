//! Turns a unit file into a HostUnit, by its `[X-Fleet]` and `[X-Moorline]` sections.

use std::collections::{BTreeMap, BTreeSet};

use moorline_json::{Value, json};

use crate::file::{FLEET, Line, MOORLINE, boolean};
use crate::rollout::MaxUnavailable;
use crate::{
    GROUP, KIND, Kind, OnPartition, PLACED, Pace, Placement, Spec, State, UnitFile, UnitName,
    VERSION,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// 0 for the file as a whole.
    pub line: usize,
    pub message: String,
}

#[derive(Default)]
struct Directives {
    global: bool,
    machine_id: Option<String>,
    labels: BTreeMap<String, BTreeSet<String>>,
    state: Option<State>,
    conflicts: BTreeSet<String>,
    machine_of: BTreeSet<String>,
    replaces: BTreeSet<String>,
    on_partition: Option<OnPartition>,
    annotations: BTreeMap<&'static str, String>,
}

/// The resource type's limit.
const LARGEST_TEXT: usize = 256 << 10;

/// `triggered` holds the units that others of the set start, as triggers or on their failure.
/// `None` for a template that only gives placed instances their text.
pub fn to_manifest(
    name: &UnitName,
    text: &str,
    triggered: &BTreeSet<UnitName>,
) -> Result<Option<Value>, Vec<Mistake>> {
    let mut directives = Directives::default();
    let file = UnitFile::parse(text);
    let mut mistakes: Vec<Mistake> = file
        .lines
        .iter()
        .filter_map(|line| {
            Some(Mistake {
                line: line.number,
                message: directives.read(name, line).err()?,
            })
        })
        .collect();
    if mistakes.is_empty() {
        mistakes.extend(directives.complaint(text).map(|message| Mistake {
            line: 0,
            message: message.to_owned(),
        }));
    }
    if !mistakes.is_empty() {
        return Err(mistakes);
    }
    let is_triggered = triggered.contains(name)
        || name
            .template()
            .is_some_and(|template| triggered.contains(&template));
    let waits =
        name.is_template() || file.is_hook(name) || (is_triggered && name.kind() == Kind::Service);
    let is_placed = !directives.global && directives.machine_id.is_none();
    if name.is_template()
        && is_placed
        && !triggered
            .iter()
            .any(|it| it == name || it.template().as_ref() == Some(name))
    {
        return Ok(None);
    }
    let placement = (is_placed && !name.is_template()).then(|| Placement {
        machine_of: directives.machine_of,
        replaces: directives.replaces,
        on_partition: directives.on_partition.unwrap_or_default(),
    });
    let mut spec = Spec {
        placement,
        conflicts: if name.is_template() {
            BTreeSet::new()
        } else {
            directives.conflicts
        },
        unit: name.to_string(),
        text: text.to_owned(),
        state: directives.state.unwrap_or(if waits {
            State::Loaded
        } else {
            State::Launched
        }),
        node_selector: directives.labels,
        machine_id: directives.machine_id,
        rollout: Pace::Gradual,
    };
    if spec.is_placed() {
        spec.node_selector
            .insert(PLACED.to_owned(), [spec.placed_mark()].into());
    }
    let mut metadata = json!({"name": name.object_name()});
    if !directives.annotations.is_empty() {
        metadata["annotations"] = json!(directives.annotations);
    }
    Ok(Some(
        json!({"apiVersion": format!("{GROUP}/{VERSION}"), "kind": KIND, "metadata": metadata, "spec": spec}),
    ))
}

impl Directives {
    fn read(&mut self, name: &UnitName, line: &Line) -> Result<(), String> {
        let section = line.section.as_str();
        if line.text.contains('\0') {
            return Err("this line holds a NUL byte; check that the file is text".to_owned());
        }
        if line.text.starts_with('[') {
            let meant = [FLEET, MOORLINE]
                .into_iter()
                .find(|known| *known != section && known.eq_ignore_ascii_case(section.trim()));
            return match meant {
                _ if !line.text.ends_with(']') => {
                    Err("a section's header must end in ], with nothing after it".to_owned())
                }
                Some(meant) => Err(format!("[{section}] would be ignored; write [{meant}]")),
                None => Ok(()),
            };
        }
        match (
            section,
            line.assignment()
                .map(|(key, value)| (if section == FLEET { modern(key) } else { key }, value)),
        ) {
            ("", _) => Err(
                "this line comes before any section; put it under one, such as [Unit]".to_owned(),
            ),
            // Only an instance can be placed so. The template of pinned ones, which runs nothing, goes everywhere.
            (FLEET, Some((key @ ("MachineID" | "MachineMetadata"), value)))
                if name.is_template() && value.contains("%i") =>
            {
                self.global |= key == "MachineID";
                Ok(())
            }
            (FLEET, Some((key, value))) => self.read_fleet(key, &name.expand(value)),
            (MOORLINE, Some((key, value))) => self.read_own(name, key, value),
            (FLEET | MOORLINE, None) => Err(format!(
                "[{section}] {} is not of the form Option=value",
                line.text
            )),
            _ => Ok(()),
        }
    }

    fn read_fleet(&mut self, key: &str, value: &str) -> Result<(), String> {
        let words: Vec<&str> = value.split_whitespace().map(unquoted).collect();
        match (key, words.as_slice()) {
            ("Global", _) => {
                self.global = boolean(unquoted(value)).ok_or_else(|| format!("Global={value} must be true or false"))?;
            }
            ("MachineID", [id]) if !id.is_empty() && self.machine_id.is_none() => self.machine_id = Some((*id).to_owned()),
            ("MachineID", _) => return Err("MachineID takes exactly one machine; for several, use Global=true and MachineMetadata".to_owned()),
            ("MachineMetadata", []) => return Err("MachineMetadata is empty; give key=value, or remove the line".to_owned()),
            ("MachineMetadata", pairs) => {
                for pair in pairs {
                    let (key, value) = label(pair).ok_or_else(|| {
                        format!("MachineMetadata {pair:?} is not a node label; write key=value, and several as \"a=1\" \"b=2\"")
                    })?;
                    self.labels.entry(key.to_owned()).or_default().insert(value.to_owned());
                }
            }
            ("MachineOf" | "Conflicts" | "Replaces", []) => return Err(format!("{key} is empty; name a unit, or remove the line")),
            ("MachineOf", units) => {
                for unit in units {
                    UnitName::deployable(unit).map_err(|error| format!("MachineOf: {error}"))?;
                    self.machine_of.insert((*unit).to_owned());
                }
            }
            ("Conflicts" | "Replaces", globs) => {
                for glob in globs {
                    glob::Pattern::new(glob).map_err(|error| format!("{key}={glob} is no pattern: {}", error.msg))?;
                }
                let set = if key == "Conflicts" { &mut self.conflicts } else { &mut self.replaces };
                set.extend(globs.iter().map(|it| (*it).to_owned()));
            }
            _ => return Err(format!("[{FLEET}] {key} is not an option; there are Global, MachineID, MachineMetadata, MachineOf, Conflicts and Replaces")),
        }
        Ok(())
    }

    fn read_own(&mut self, name: &UnitName, key: &str, value: &str) -> Result<(), String> {
        match key {
            "State" => {
                let state = moorline_json::from_value(&value.into())
                    .map_err(|_| format!("State={value} must be launched, loaded or inactive"))?;
                if state == State::Launched && name.is_template() {
                    return Err(
                        "a template cannot be launched; add a link to it for each instance"
                            .to_owned(),
                    );
                }
                self.state = Some(state);
            }
            "OnPartition" => {
                self.on_partition = Some(
                    moorline_json::from_value(&value.into())
                        .map_err(|_| format!("OnPartition={value} must be stop or keep"))?,
                )
            }
            "MaxUnavailable" => {
                MaxUnavailable::parse(value)
                    .map_err(|rule| format!("MaxUnavailable={value} {rule}"))?;
                self.annotations
                    .insert("moorline.dev/max-unavailable", value.to_owned());
            }
            "Timeout" => drop(
                self.annotations
                    .insert("moorline.dev/timeout-override", value.to_owned()),
            ),
            _ => {
                return Err(format!(
                    "[{MOORLINE}] {key} is not an option; there are State, OnPartition, MaxUnavailable and Timeout"
                ));
            }
        }
        Ok(())
    }

    fn complaint(&self, text: &str) -> Option<&'static str> {
        match (self.global, &self.machine_id) {
            _ if text.len() > LARGEST_TEXT => Some(
                "a unit file may be 256 KiB at most; move its scripts or data into files of their own",
            ),
            (false, None) => None,
            (true, Some(_)) => Some("it has both Global=true and MachineID; remove one of them"),
            _ if !self.machine_of.is_empty() || !self.replaces.is_empty() => Some(
                "MachineOf and Replaces go with neither Global=true nor MachineID; remove one of them",
            ),
            _ if self.on_partition.is_some() => {
                Some("OnPartition is for a placed unit; a global or pinned one always runs on")
            }
            _ => None,
        }
    }
}

/// Early versions of fleet had a prefix, and another name for the machine's ID.
fn modern(key: &str) -> &str {
    match key
        .strip_prefix("X-Condition")
        .or(key.strip_prefix("X-"))
        .unwrap_or(key)
    {
        "MachineBootID" => "MachineID",
        key => key,
    }
}

fn unquoted(word: &str) -> &str {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| word.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(word)
}

fn label(pair: &str) -> Option<(&str, &str)> {
    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let (key, value) = pair.split_once('=')?;
    (key.splitn(2, '/').all(is_word) && is_word(value)).then_some((key, value))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn convert(name: &str, text: &str) -> Result<Value, Vec<Mistake>> {
        to_manifest(
            &UnitName::parse(name).unwrap(),
            text,
            &[UnitName::parse("job@.service").unwrap()].into(),
        )
        .map(Option::unwrap_or_default)
    }

    #[test]
    fn values_of_one_key_are_alternatives() {
        let text = "[X-Fleet]\n; note\nGlobal = True\nMachineMetadata=\"zone=a\" \\\n # skipped\n \"disk=ssd\"\nMachineMetadata=zone=%i\n";
        let spec = &convert("web@b.service", text).unwrap()["spec"];
        assert_eq!(
            spec["nodeSelector"],
            json!({"disk": ["ssd"], "zone": ["a", "b"]})
        );
        assert_eq!(spec["text"], text);
    }

    #[test]
    fn a_template_may_place_its_instances_by_their_names() {
        let place =
            |name| convert(name, "[X-Fleet]\nMachineID=%i\n").unwrap()["spec"]["machineID"].clone();
        assert_eq!(
            [place("web@.service"), place("web@alpha.service")],
            [Value::Null, json!("alpha")]
        );
    }

    #[test]
    fn what_is_started_by_others_is_only_loaded() {
        let state = |name, more| {
            convert(name, &format!("[X-Fleet]\nGlobal=true\n{more}")).unwrap()["spec"]["state"]
                .clone()
        };
        assert_eq!(state("web.service", ""), "launched");
        assert_eq!(state("web@.service", ""), "loaded");
        assert_eq!(state("job@1.service", ""), "loaded");
        assert_eq!(
            state(
                "bye.service",
                "[Install]\nWantedBy=halt.target reboot.target"
            ),
            "loaded"
        );
        assert_eq!(
            state(
                "web.service",
                "[Install]\nWantedBy=halt.target default.target"
            ),
            "launched"
        );
        assert_eq!(
            state("job@1.service", "[X-Moorline]\nState=launched"),
            "launched"
        );
    }

    #[test]
    fn each_mistake_is_named_at_its_line() {
        for (more, line, word) in [
            ("Conflicts=a[", 3, "no pattern"),
            ("MachineOf=a", 3, "MachineOf"),
            ("MachineOf=a.service", 0, "MachineOf"),
            ("Machine=a", 3, "not an option"),
            ("[X-Moorline]\nOnPartition=keep", 0, "OnPartition"),
            ("X-ConditionMachineID=1", 0, "both"),
            ("MachineMetadata=zone", 3, "\"zone\""),
            ("MachineMetadata=zone=", 3, "\"zone=\""),
            ("MachineMetadata=a=1,b=2", 3, "a=1,b=2"),
            ("MachineMetadata=a!=1", 3, "a!=1"),
            ("MachineMetadata=\"a=1", 3, "a=1"),
            ("MachineMetadata=", 3, "empty"),
            ("Global=maybe", 3, "maybe"),
            ("Global", 3, "Option=value"),
            ("MachineID=1", 0, "both"),
            ("[x-moorline]", 3, "[X-Moorline]"),
            ("[X-Moorline] # why", 3, "header"),
            ("[X-Moorline]\nState=up", 4, "State=up"),
            ("[X-Moorline]\nMaxUnavailable=0", 4, "MaxUnavailable=0"),
        ] {
            let mistakes =
                convert("a.service", &format!("[X-Fleet]\nGlobal=true\n{more}")).unwrap_err();
            assert!(
                mistakes[0].line == line && mistakes[0].message.contains(word),
                "{more}: {mistakes:?}"
            );
        }
    }

    proptest! {
        #[test]
        fn no_text_causes_a_panic(text in r#"(\[X-Fleet\]|\[X-Moorline\]|Global|MachineID|MachineMetadata|true|[=\n\\"'%#é \[\]a])*"#) {
            if let Ok(manifest) = convert("a.service", &text) {

                prop_assert_eq!(&manifest["spec"]["text"], &text);
            }
        }
    }
}
