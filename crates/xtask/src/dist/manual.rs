//! Manual pages, made from what the program's `--help` prints.

use std::process::Command;

use anyhow::{Context, Result};

use super::{VERSION, output};

/// The name and the roff text of a page for each command.
pub(super) fn pages(moorline: impl Fn() -> Command) -> Result<Vec<(String, String)>> {
    let (mut pages, mut waiting) = (Vec::new(), vec![Vec::<String>::new()]);
    while let Some(words) = waiting.pop() {
        let help = output(moorline().args(&words).arg("--help"))?;
        let name = [&["moorline".to_owned()], &words[..]].concat().join("-");
        let inner = subcommands(&help);
        let mut related: Vec<_> = inner.iter().map(|word| format!("{name}-{word}")).collect();
        related.extend((!words.is_empty()).then(|| "moorline".to_owned()));
        waiting.extend(
            inner
                .into_iter()
                .map(|word| [words.clone(), vec![word]].concat()),
        );
        pages.push((name.clone(), page(&name, &help, &related)?));
    }
    Ok(pages)
}

fn subcommands(help: &str) -> Vec<String> {
    help.lines()
        .skip_while(|line| *line != "Commands:")
        .take_while(|line| !line.is_empty())
        .filter_map(|line| Some(item(line)?.0.to_owned()))
        .filter(|name| name != "help")
        .collect()
}

fn page(name: &str, help: &str, related: &[String]) -> Result<String> {
    let (about, rest) = help.split_once("\nUsage: ").context("no usage in --help")?;
    let (usage, rest) = rest.split_once("\n\n").context("only usage in --help")?;
    let summary = about.split("\n\n").next().unwrap_or(about);
    let summary = Vec::from_iter(summary.split_whitespace()).join(" ");
    let mut roff = vec![
        format!(".TH {} 1 \"\" \"Moorline {VERSION}\"", name.to_uppercase()),
        ".nh\n.ad l".to_owned(),
        format!(".SH NAME\n{name} \\- {}", escape(&summary)),
        format!(".SH SYNOPSIS\n{}", escape(usage)),
        format!(".SH DESCRIPTION\n{}", escape(about.trim())),
    ];
    let (mut section, mut after_gap) = ("", false);
    for line in rest.lines() {
        let text = line.trim();
        if text.is_empty() {
            after_gap = true;
            continue;
        }
        let is_indented = line.starts_with(' ');
        roff.push(match (line.strip_suffix(':'), item(line)) {
            (Some(heading), _) if !is_indented => {
                section = heading;
                format!(".SH {}", heading.to_uppercase())
            }
            _ if section.starts_with("Example") => format!(".nf\n{}\n.fi", escape(text)),
            _ if !is_indented && section != "Notes" => {
                section = "Notes";
                format!(".SH NOTES\n{}", escape(text))
            }
            (_, Some((term, ""))) => format!(".TP\n\\fB{}\\fR", escape(term)),
            (_, Some((term, text))) => format!(".TP\n\\fB{}\\fR\n{}", escape(term), escape(text)),
            _ if after_gap || !is_indented || text.starts_with("- ") => {
                format!(".br\n{}", escape(text))
            }
            _ => escape(text),
        });
        after_gap = false;
    }
    let related = related
        .iter()
        .map(|name| format!("\\fB{}\\fR(1),", escape(name)));
    roff.push(".SH SEE ALSO".to_owned());
    roff.extend(related);
    roff.push("and the manual in share/doc/moorline, under /usr or /usr/local.\n".to_owned());
    Ok(roff.join("\n"))
}

/// The term and the start of its meaning, if this line begins a command, an argument or a flag.
fn item(line: &str) -> Option<(&str, &str)> {
    let text = line.trim_start();
    let indent = line.len() - text.len();
    (indent == 2 || (indent == 6 && text.starts_with("--"))).then(|| {
        let (term, meaning) = text.split_once("  ").unwrap_or((text, ""));
        (term, meaning.trim())
    })
}

fn escape(text: &str) -> String {
    let text = text.replace('\\', "\\e").replace('-', "\\-");
    let text = text.replace('\'', "\\(aq").replace('`', "\\(ga");
    let text = text.replace('~', "\\(ti");
    // A line that began with a dot would be a request.
    format!("\\&{}", text.replace('\n', "\n\\&"))
}
