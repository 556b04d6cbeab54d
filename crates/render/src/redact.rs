//! Error messages without values. Ruby's own quote whatever is at hand, which may be a secret.

use ruby_prism::{CallNode, Node, Visit};

use crate::erb::Program;

/// The message of a `raise`, as the template spells it.
pub(crate) struct WrittenMessage {
    /// Interpolations stay as code.
    pub(crate) shown: String,
    fixed_parts: Vec<String>,
}

/// The words of Ruby's stock messages.
const STOCK_WORDS: &str = "0 1 2 3 4 5 6 7 8 9 Array Array() FalseClass Float Float() Hash Integer Integer() NaN NilClass No Permission String \
    Symbol TrueClass URI a allocate argument arguments array bad base64 be bounds by byte can't cannot class coerced comparison conversion convert \
    deep denied directory divided expected failed false few file for found from frozen given implicit in index into invalid is key keyword \
    level load many memory missing modify must negative nesting nil no not number of or outside parse range sequence small stack such to \
    token too true type unexpected unknown value with wrong";

/// Walking a tree recurses, and a long program can be as deep as it is long.
const MAX_SEARCHED_BYTES: usize = 200_000;

pub(crate) fn undefined_name(name: &str) -> String {
    format!(
        "undefined local variable or method `{name}'; check the spelling, or set it with --bindings"
    )
}

/// Adds a key, path or library name if the failing line has it as a literal, and so it is no binding's value.
pub(crate) fn with_subject(message: String, subject: Option<&str>, line: &str) -> String {
    let spellings = subject
        .filter(|subject| !subject.is_empty())
        .map(|subject| {
            [
                format!("\"{subject}\""),
                format!("'{subject}'"),
                format!("(:{subject})"),
            ]
        });
    match spellings
        .into_iter()
        .flatten()
        .find(|spelling| line.contains(spelling))
    {
        Some(spelling) => format!("{message}: {}", spelling.trim_matches(['(', ')'])),
        None => message,
    }
}

/// Keeps a message of Ruby's up to the first word that is not a stock word.
pub(crate) fn stock_words(message: &str) -> String {
    let is_stock = |word: &&str| {
        let bare = word.trim_end_matches([':', ',']);
        STOCK_WORDS
            .split(' ')
            .any(|stock| stock == bare || stock == bare.trim_matches(['(', ')']))
    };
    let words: Vec<_> = message.split(' ').take_while(is_stock).collect();
    // One word alone may be a value that happens to be a stock word.
    if words.len() < 2 {
        String::new()
    } else {
        words.join(" ").trim_end_matches([':', ',']).to_owned()
    }
}

/// The parser quotes keywords and punctuation in single quotes, and the template's own text otherwise.
pub(crate) fn syntax_error(message: &str) -> String {
    let end = [": ", " - ", "\"", " /", "\n"]
        .iter()
        .filter_map(|start| message.find(start))
        .min()
        .unwrap_or(message.len());
    let is_harmless =
        |word: &&str| word.len() < 16 && word.chars().filter(char::is_ascii_digit).count() < 2;
    let words: Vec<_> = message
        .get(..end)
        .unwrap_or_default()
        .split(' ')
        .take_while(is_harmless)
        .collect();
    format!("Ruby syntax error: {}", words.join(" ").trim_end())
}

/// Reads the arguments of `raise "text"` or `raise SomeError, "text"`.
pub(crate) fn written_message(arguments: &[Node<'_>]) -> Option<WrittenMessage> {
    let last = arguments.last()?;
    let parts = match last.as_interpolated_string_node() {
        Some(string) => string.parts().iter().collect(),
        None => vec![last.as_string_node()?.as_node()],
    };
    let mut message = WrittenMessage {
        shown: String::new(),
        fixed_parts: Vec::new(),
    };
    for part in parts {
        let fixed = part
            .as_string_node()
            .map(|string| String::from_utf8_lossy(string.unescaped()).into_owned());
        message.shown.push_str(
            fixed
                .as_deref()
                .unwrap_or(&String::from_utf8_lossy(part.location().as_slice())),
        );
        message.fixed_parts.extend(fixed);
    }
    Some(message)
}

/// How the `raise` on `line` that produced `message` is written.
pub(crate) fn as_written(program: &Program, line: usize, message: &str) -> Option<String> {
    struct Finder<'a> {
        program: &'a Program,
        line: usize,
        found: Vec<WrittenMessage>,
    }

    impl<'pr> Visit<'pr> for Finder<'_> {
        fn visit_call_node(&mut self, call: &CallNode<'pr>) {
            if matches!(call.name().as_slice(), b"raise" | b"fail" | b"abort")
                && self.program.line_at(call.location().start() as usize) == self.line
            {
                let arguments: Vec<_> = call
                    .arguments()
                    .iter()
                    .flat_map(|list| list.arguments().iter())
                    .collect();
                self.found.extend(written_message(&arguments));
            }
            ruby_prism::visit_call_node(self, call);
        }
    }

    let parsed = (program.ruby.len() <= MAX_SEARCHED_BYTES)
        .then(|| ruby_prism::parse(program.ruby.as_bytes()))?;
    let mut finder = Finder {
        program,
        line,
        found: Vec::new(),
    };
    finder.visit(&parsed.node());
    finder
        .found
        .into_iter()
        .find(|written| {
            written
                .fixed_parts
                .iter()
                .all(|part| message.contains(part))
        })
        .map(|written| written.shown)
}
