//! `cargo xtask picture`: a real deploy that fails, as a terminal shows it, in SVG.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use moorline_testbed::{Cluster, ControlPlane, Options, wait_for};

use crate::{cargo, demo};

const PICTURE: &str = "docs/failing-deploy.svg";
const COMMAND: &str = "moorline deploy shop -f examples/shop-broken";
const COLUMNS: usize = 100;
/// Of one character, in pixels.
const WIDTH: f32 = 8.4;
const HEIGHT: usize = 19;
const MARGIN: usize = 18;
const BACKGROUND: &str = "#14181f";
const FOREGROUND: &str = "#d9dee6";
/// For the codes 30 to 37.
const COLOURS: [&str; 8] = [
    "#6e7681", "#ff7b72", "#56d364", "#e3b341", "#79c0ff", "#d2a8ff", "#56d4dd", FOREGROUND,
];

#[derive(Clone, Copy, Default)]
struct Style {
    colour: Option<&'static str>,
    bold: bool,
    faint: bool,
}

pub(crate) fn run(given: Option<PathBuf>) -> Result<()> {
    let [moorline] = match given {
        Some(path) => [std::path::absolute(path)?],
        None => cargo::build(["moorline"], "dev")?,
    };
    let cluster = ControlPlane::start(Options::default())?;
    crate::cluster::create_namespace(&cluster, demo::NAMESPACE);
    let good = cluster
        .command(&moorline)
        .args(["deploy", "shop", "-f", "examples/shop"])
        .current_dir(cargo::workspace())
        .status()?;
    ensure!(good.success(), "the good revision failed ({good})");
    let screen = record(&cluster, &moorline)?;
    ensure!(screen.contains("FAILED"), "it did not fail:\n{screen}");
    fs::write(cargo::workspace().join(PICTURE), draw(screen.trim_end()))?;
    println!("Wrote {PICTURE}");
    Ok(())
}

/// Runs the command in tmux, and gives the screen that it leaves, with its colour codes.
fn record(cluster: &Cluster, moorline: &Path) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let tmux = |arguments: &[&str]| {
        let output = cluster
            .command("tmux")
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(folder.path().join("socket"))
            .args(arguments)
            .env("PROGRAMS", moorline.with_file_name(""))
            .current_dir(cargo::workspace())
            .output()
            .context("cannot run tmux; install it")?;
        ensure!(output.status.success(), "tmux failed: {output:?}");
        Ok(String::from_utf8(output.stdout)?)
    };
    // The session ends with this process at the latest.
    let script = format!(
        "PATH=$PROGRAMS:$PATH; echo '$ {COMMAND}'; {COMMAND}; echo \"$ echo \\$?\n$?\"
         while kill -0 {} 2>/dev/null; do sleep 1; done",
        std::process::id()
    );
    let columns = COLUMNS.to_string();
    tmux(&[
        "new-session",
        "-d",
        "-x",
        &columns,
        "-y",
        "60",
        "sh",
        "-c",
        &script,
    ])?;
    let screen = wait_for("the deploy to end", || {
        match tmux(&["capture-pane", "-p", "-e"]) {
            Ok(screen) if !screen.contains("$ echo $?") => None,
            ended => Some(ended),
        }
    });
    tmux(&["kill-server"])?;
    screen
}

fn draw(screen: &str) -> String {
    let width = (COLUMNS as f32 * WIDTH) as usize + 2 * MARGIN;
    let height = screen.lines().count() * HEIGHT + 2 * MARGIN;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<title>{COMMAND}</title>
<rect width="100%" height="100%" rx="8" fill="{BACKGROUND}"/>
<g font-family="Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="14" fill="{FOREGROUND}">
"#
    );
    let mut style = Style::default();
    for (row, line) in screen.lines().enumerate() {
        let y = MARGIN + row * HEIGHT + 14;
        svg.push_str(&format!(r#"<text x="{MARGIN}" y="{y}">"#));
        for (number, mut text) in line.split("\x1b[").enumerate() {
            if number > 0
                && let Some((codes, rest)) = text.split_once('m')
            {
                style = codes.split(';').fold(style, Style::with);
                text = rest;
            }
            svg.push_str(&style.span(text));
        }
        svg.push_str("</text>\n");
    }
    svg + "</g>\n</svg>\n"
}

impl Style {
    fn with(mut self, code: &str) -> Self {
        match code.parse().unwrap_or(0) {
            0 => self = Self::default(),
            1 => self.bold = true,
            2 => self.faint = true,
            code @ 30..=37 => self.colour = Some(COLOURS[code - 30]),
            39 => self.colour = None,
            _ => {}
        }
        self
    }

    fn span(self, text: &str) -> String {
        // Viewers run ordinary spaces together.
        let text = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace(' ', "\u{a0}");
        let attributes = [
            self.colour.map(|colour| format!(r#" fill="{colour}""#)),
            self.bold.then(|| r#" font-weight="bold""#.to_owned()),
            self.faint.then(|| r#" fill-opacity="0.6""#.to_owned()),
        ];
        match String::from_iter(attributes.into_iter().flatten()) {
            attributes if attributes.is_empty() || text.is_empty() => text,
            attributes => format!("<tspan{attributes}>{text}</tspan>"),
        }
    }
}
