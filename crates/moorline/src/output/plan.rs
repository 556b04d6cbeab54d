//! A plan as text: a diff, with one block for each object that would change.

use moorline_deploy::{Action, FieldChange, PlanReport, PlannedObject};
use moorline_json::Value;

use super::line::{Line, Tone, clip};
use super::{order, summary, words};

const VALUE_CHARACTERS: usize = 400;
/// More changes to a CRD's schema are summed up.
const SCHEMA_CHANGES: usize = 5;

/// Faults are left to stderr.
pub(crate) fn text(plan: &PlanReport) -> Vec<Line> {
    let mut blocks: Vec<_> = changes(plan).map(object).collect();
    blocks.extend([
        prunes(plan),
        summary::spared(&plan.kept, &plan.leftovers),
        order::random_fields(plan),
        order::placed_units(plan),
        order::steps(plan),
    ]);
    let mut lines = Vec::new();
    let mut is_spaced = true;
    for block in blocks.into_iter().filter(|block| !block.is_empty()) {
        if !is_spaced && block.len() > 1 {
            lines.push(Line::default());
        }
        is_spaced = block.len() > 1;
        lines.extend(block);
        lines.extend(is_spaced.then(Line::default));
    }
    lines.extend((!is_spaced).then(Line::default));
    lines.extend(
        plan.faults
            .is_empty()
            .then(|| Line::new(Tone::Strong, totals(plan))),
    );
    lines
}

/// What an uninstall would delete, and with `with_kept` what it would not.
pub(crate) fn removal(plan: &PlanReport, with_kept: bool) -> Vec<Line> {
    let deletions = plan
        .prunes
        .iter()
        .map(|id| Line::new(Tone::Bad, format!("- delete {id}")));
    let kept = summary::spared(if with_kept { &plan.kept } else { &[] }, &[]);
    let (going, staying) = (words::count(plan.prunes.len(), "object"), plan.kept.len());
    let totals = Line::new(
        Tone::Strong,
        format!("This deletes {going}, and keeps {staying}."),
    );
    let hooks = plan
        .hooks
        .iter()
        .map(|it| Line::plain(format!("> run the {} hook {}", it.event, it.id)));
    deletions.chain(hooks).chain(kept).chain([totals]).collect()
}

pub(super) fn changes(plan: &PlanReport) -> impl Iterator<Item = &PlannedObject> {
    plan.objects
        .iter()
        .filter(|object| words::is_change(object.action))
}

pub(super) fn prunes(plan: &PlanReport) -> Vec<Line> {
    plan.prunes
        .iter()
        .map(|id| Line::new(Tone::Bad, format!("- prune {id}")))
        .collect()
}

pub(crate) fn totals(plan: &PlanReport) -> String {
    if !plan.faults.is_empty() {
        return format!(
            "The deploy would be refused: {}.",
            words::count(plan.faults.len(), "error")
        );
    }
    let mut text = format!(
        "{}: {}.",
        if plan.has_changes() {
            "Plan"
        } else {
            "No changes"
        },
        counts(plan)
    );
    if let restarts @ 1.. = plan.objects.iter().filter(|object| object.restarts).count() {
        text += &format!(" {} will restart.", words::count(restarts, "workload"));
    }
    text
}

pub(super) fn counts(plan: &PlanReport) -> String {
    let unchanged = plan.objects.len() - changes(plan).count();
    if !plan.has_changes() {
        return format!("{} up to date", words::count(unchanged, "object"));
    }
    let actions = changes(plan).map(|object| words::action(object.action));
    let actions = actions
        .chain(plan.prunes.iter().map(|_| "prune"))
        .map(|word| (word, ()));
    let counts = words::group(actions).into_iter();
    let counts = counts.map(|(action, objects)| format!("{} to {action}", objects.len()));
    let hooks = (!plan.hooks.is_empty())
        .then(|| format!("{} to run", words::count(plan.hooks.len(), "hook")));
    format!(
        "{}, {unchanged} unchanged",
        words::list(counts.chain(hooks), usize::MAX)
    )
}

pub(super) fn object(object: &PlannedObject) -> Vec<Line> {
    let (tone, sign) = match object.action {
        Action::Create => (Tone::Good, '+'),
        Action::Recreate => (Tone::Bad, '!'),
        _ => (Tone::Caution, '~'),
    };
    let source = object
        .source
        .as_ref()
        .map_or(String::new(), |source| format!(" ({source})"));
    let heading = Line::new(tone, format!("{sign} {} ", words::action(object.action)))
        .then(Tone::Strong, &object.id)
        .then(Tone::Faint, source)
        .then(
            Tone::Caution,
            if object.restarts {
                ": its pods will restart"
            } else {
                ""
            },
        );
    let mut lines = vec![heading];
    for takeover in words::takeovers(&object.takeover) {
        lines.push(Line::new(
            Tone::Caution,
            format!("    takes over {takeover}"),
        ));
    }
    if !object.checked_after.is_empty() {
        let others = words::list(&object.checked_after, 3);
        lines.push(Line::plain(format!(
            "    the server can check it only after writing {others}"
        )));
    }
    if !object.displaces.is_empty() {
        let others = words::list(&object.displaces, 3);
        lines.push(Line::new(
            Tone::Caution,
            format!("    it cannot work beside {others}, which is pruned just before"),
        ));
    }
    let is_of_schema = |change: &&FieldChange| change.path.contains(".schema.openAPIV3Schema");
    let (schema, others): (Vec<_>, Vec<_>) = object.changes.iter().partition(is_of_schema);
    lines.extend(others.into_iter().flat_map(field));
    match schema.len() <= SCHEMA_CHANGES {
        true => lines.extend(schema.into_iter().flat_map(field)),
        false => lines.extend(schema_summary(&schema)),
    }
    lines
}

/// An operator's upgrade changes hundreds of descriptions. What matters is a field that goes, with its values.
fn schema_summary(changes: &[&FieldChange]) -> Vec<Line> {
    let gone = changes
        .iter()
        .filter(|it| it.after.is_none())
        .filter_map(|change| {
            // Each field of a structural schema has a type, which goes only with the field.
            let field = change.path.strip_suffix(".type")?;
            let (parent, name) = field.rsplit_once(".properties.")?;
            let parent = parent
                .split_once("openAPIV3Schema")?
                .1
                .replace(".properties", "");
            (!name.contains('.')).then(|| format!("{parent}.{name}"))
        });
    let gone: Vec<String> = gone.collect();
    let count = words::count(changes.len(), "change");
    let mut lines = vec![Line::new(
        Tone::Caution,
        format!("~     its schema: {count}; --output json lists all"),
    )];
    lines.extend((!gone.is_empty()).then(|| {
        Line::new(
            Tone::Bad,
            format!("-     its schema loses {}", words::list(gone, 20)),
        )
    }));
    lines
}

/// Signs stand in the first column, where Markdown's `diff` highlighting looks for them.
fn field(change: &FieldChange) -> Vec<Line> {
    let path = &change.path;
    let sides = [&change.before, &change.after].map(Option::as_ref);
    if let [Some(before), Some(after)] = sides
        && before == after
    {
        // Both sides are masked.
        return vec![Line::new(
            Tone::Caution,
            format!("~     {path}: changed {}", text_of(after)),
        )];
    }
    let texts = sides.map(|side| side.map_or(Some(""), Value::as_str));
    if let [Some(before), Some(after)] = texts
        && [before, after]
            .iter()
            .any(|text| text.trim_end().contains('\n'))
        && before.lines().ne(after.lines())
    {
        let heading = Line::plain(format!("      {path}:"));
        return [heading]
            .into_iter()
            .chain(line_diff(before, after))
            .collect();
    }
    let [mut before, mut after] = sides.map(|side| side.map(Value::to_string));
    if let (Some(before), Some(after)) = (&mut before, &mut after) {
        skip_long_common_start(before, after);
    }
    let side = |tone, sign, value: Option<String>| {
        Some(Line::new(
            tone,
            format!("{sign}     {path}: {}", clip(&value?, VALUE_CHARACTERS)),
        ))
    };
    side(Tone::Bad, '-', before)
        .into_iter()
        .chain(side(Tone::Good, '+', after))
        .collect()
}

fn text_of(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

/// Otherwise clipping could hide the one part that differs.
fn skip_long_common_start(before: &mut String, after: &mut String) {
    let common = before
        .chars()
        .zip(after.chars())
        .take_while(|(a, b)| a == b)
        .count();
    if common > VALUE_CHARACTERS / 2 {
        for text in [before, after] {
            *text = ['…']
                .into_iter()
                .chain(text.chars().skip(common - 40))
                .collect();
        }
    }
}

fn line_diff(before: &str, after: &str) -> Vec<Line> {
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_millis(200))
        .diff_lines(before, after);
    let mut lines = Vec::new();
    for (place, hunk) in diff.grouped_ops(2).iter().enumerate() {
        lines.extend((place > 0).then(|| Line::new(Tone::Faint, "        …")));
        for change in hunk
            .iter()
            .flat_map(|operation| diff.iter_changes(operation))
        {
            let (tone, sign) = match change.tag() {
                similar::ChangeTag::Delete => (Tone::Bad, '-'),
                similar::ChangeTag::Insert => (Tone::Good, '+'),
                similar::ChangeTag::Equal => (Tone::Faint, ' '),
            };
            let text = clip(change.value().trim_end_matches('\n'), VALUE_CHARACTERS);
            lines.push(Line::new(tone, format!("{sign}       {text}")));
        }
    }
    lines
}
