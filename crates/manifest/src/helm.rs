//! What `helm template` prints.

use std::sync::Arc;

use moorline_json::Value;

use crate::Source;

/// Gives, for Helm's name of a template, the path to show and its text.
pub type Templates<'a> = &'a dyn Fn(&str) -> (String, Option<Arc<str>>);

const HEADER: &str = "# Source: ";

/// The lines at which documents start, each with the template that Helm names there.
pub(crate) struct Headers<'a>(Vec<(usize, Option<&'a str>)>);

impl<'a> Headers<'a> {
    pub(crate) fn of(text: &'a str) -> Self {
        let mut headers: Vec<(usize, Option<&str>)> = Vec::new();
        let lines = text.contains("---\n# Source: ").then(|| text.lines());
        let mut follows_marker = false;
        for (line, number) in lines.into_iter().flatten().zip(1..) {
            if let Some(name) = line.strip_prefix(HEADER).filter(|_| follows_marker) {
                headers.pop_if(|(_, name)| name.is_none());
                headers.push((number, Some(name)));
            }
            follows_marker = line == "---";
            // A file of definitions is printed whole, under one header.
            let goes_on = |(_, name): &(_, Option<&str>)| name.is_some_and(is_of_definitions);
            if follows_marker && !headers.last().is_some_and(goes_on) {
                headers.push((number, None));
            }
        }
        Self(headers)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The source of the document at `line`. A file on disk is where a mistake can be mended, and so stays
    /// the place.
    pub(crate) fn source(
        &self,
        (file, is_on_disk): (&Source, bool),
        line: usize,
        templates: Option<Templates<'_>>,
    ) -> Source {
        let place = self.0.partition_point(|(start, _)| *start <= line);
        match place.checked_sub(1).and_then(|it| self.0.get(it)) {
            Some((_, Some(name))) if is_on_disk => file.printed_by(name),
            Some((start, Some(name))) => {
                let (path, text) = templates.map_or(((*name).to_owned(), None), |find| find(name));
                Source::template(&path, *start, text)
            }
            _ => file.clone(),
        }
    }
}

fn is_of_definitions(name: &str) -> bool {
    name.contains("/crds/") && !name.contains("/templates/")
}

/// The Helm command that an object is for, if deploying it would run it at the wrong time.
pub(crate) fn other_command(object: &Value) -> Option<&'static str> {
    let annotations = &object["metadata"]["annotations"];
    let hooks = annotations["helm.sh/hook"].as_str();
    let hooks = hooks.filter(|_| annotations["moorline.dev/hook"].is_null())?;
    let command = |hook: &str| match hook.trim().to_ascii_lowercase().as_str() {
        "test" | "test-success" | "test-failure" => Some("helm test"),
        "pre-delete" | "post-delete" => Some("helm uninstall"),
        "pre-rollback" | "post-rollback" => Some("helm rollback"),
        _ => None,
    };
    let commands: Option<Vec<_>> = hooks.split(',').map(command).collect();
    commands?.first().copied()
}

#[cfg(test)]
mod tests {
    use moorline_json::json;

    use super::*;

    #[test]
    fn a_hook_that_also_runs_on_an_install_or_upgrade_stays() {
        for (hooks, expected) in [
            ("test", Some("helm test")),
            ("Pre-Delete, post-rollback", Some("helm uninstall")),
            ("pre-delete,pre-upgrade", None),
            ("post-install", None),
            ("", None),
        ] {
            let object = json!({"metadata": {"annotations": {"helm.sh/hook": hooks}}});
            assert_eq!(other_command(&object), expected, "{hooks}");
        }
    }
}
