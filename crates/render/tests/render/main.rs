#![cfg(test)]

mod bindings;
mod differential;
mod errors;
mod generated;
mod limits;
mod oracle;
mod output;
mod partials;
mod system_ruby;

use std::path::{Path, PathBuf};

use moorline_manifest::{FileKind, InputFile};
use moorline_render::{Bindings, Engine, Options, RenderError, Rendered, Renderer, SystemRuby};

/// Makes the built-in evaluator hand a template over, and prints nothing.
const FORCE_RUBY: &str = "<% __method__ %>";

fn skips_ruby() -> bool {
    std::env::var("MOORLINE_SKIP")
        .is_ok_and(|list| list.split(',').any(|name| name.trim() == "ruby"))
}

/// What to put before a template to have each engine run it.
fn engines() -> Vec<&'static str> {
    if skips_ruby() {
        vec![""]
    } else {
        vec!["", FORCE_RUBY]
    }
}

fn options(bindings: &[&str]) -> Options {
    let items: Vec<_> = bindings.iter().map(|item| item.to_string()).collect();
    Options {
        bindings: Bindings::parse(&items).unwrap(),
        ..Options::default()
    }
}

fn without_ruby(options: Options) -> Renderer {
    Renderer::new(options).with_ruby(SystemRuby {
        program: "no-such-ruby".into(),
        ..SystemRuby::default()
    })
}

/// A renderer that has Ruby only if the template starts with [`FORCE_RUBY`].
fn renderer(engine: &str, options: Options) -> Renderer {
    if engine.is_empty() {
        without_ruby(options)
    } else {
        Renderer::new(options)
    }
}

fn template(text: &str) -> InputFile {
    InputFile {
        name: "web.yml.erb".to_owned(),
        path: None,
        kind: FileKind::Erb,
        text: text.to_owned(),
    }
}

fn render(engine: &str, text: &str, bindings: &[&str]) -> Result<Rendered, RenderError> {
    let rendered =
        renderer(engine, options(bindings)).render(&template(&format!("{engine}{text}")))?;
    assert_eq!(rendered.engine == Engine::BuiltIn, engine.is_empty());
    Ok(rendered)
}

fn write(directory: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

/// SplitMix64: the same cases on every run.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % bound
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn string(&mut self, pieces: &[&str], most: usize) -> String {
        (0..self.below(most + 1))
            .map(|_| self.pick(pieces))
            .collect()
    }
}
