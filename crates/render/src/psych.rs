//! Finds what Ruby's YAML library reads as more than plain data. The loader keeps it as text.

use granit_parser::{Event, Parser, ScalarStyle};
use moorline_manifest::Dialect;
use moorline_manifest::yaml::{self, Node, Value};

/// The line of the first unquoted date, time or symbol, which Ruby's safe loader refuses.
pub(crate) fn date_or_symbol_line(text: &str) -> Option<usize> {
    Parser::new_from_str(text)
        .map_while(Result::ok)
        .find_map(|(event, span)| match event {
            Event::Scalar(scalar, ScalarStyle::Plain, _, None) if is_date_or_symbol(&scalar) => {
                Some(span.start.line())
            }
            _ => None,
        })
}

/// Loads a document if every version of Ruby's library gives the same tree as we do.
pub(crate) fn load_simple(text: &str) -> Option<Node> {
    for event in Parser::new_from_str(text) {
        match event.ok()?.0 {
            Event::Alias(_)
            | Event::Scalar(.., Some(_))
            | Event::MappingStart(.., Some(_))
            | Event::SequenceStart(.., Some(_)) => return None,
            Event::Scalar(scalar, ScalarStyle::Plain, ..)
                if is_date_or_symbol(&scalar) || is_odd_number(&scalar) =>
            {
                return None;
            }
            _ => {}
        }
    }
    let [document] = <[_; 1]>::try_from(yaml::parse(text, Dialect::Krane).ok()?).ok()?;
    has_text_keys(&document.root).then_some(document.root)
}

fn is_date_or_symbol(scalar: &str) -> bool {
    let (date, time) = scalar
        .split_once(['T', 't', ' '])
        .map_or((scalar, None), |(date, time)| {
            (date, Some(time.trim_start()))
        });
    let number = |part: &str, most: usize| {
        part.parse::<i16>()
            .ok()
            .filter(|_| part.len() <= most && !part.starts_with('+'))
    };
    let is_date = match date.split('-').collect::<Vec<_>>().as_slice() {
        [year, month, day] if year.len() == 4 => {
            let parts = number(year, 4).zip(number(month, 2)).zip(number(day, 2));
            parts.is_some_and(|((year, month), day)| {
                jiff::civil::Date::new(year, month as i8, day as i8).is_ok()
            })
        }
        _ => false,
    };
    let is_time = |time: &str| {
        time.matches(':').count() >= 2
            && time
                .chars()
                .all(|c| c.is_ascii_digit() || ":.+- Z".contains(c))
    };
    (is_date && time.is_none_or(is_time)) || (scalar.len() > 1 && scalar.starts_with(':'))
}

/// Such as `80,443` and `12:30`, which Ruby reads as integers, or one too long for us.
fn is_odd_number(scalar: &str) -> bool {
    let is_numeric = scalar
        .chars()
        .all(|c| c.is_ascii_hexdigit() || "x_,:.+-".contains(c))
        && scalar.starts_with(|c: char| !c.is_ascii_alphabetic());
    is_numeric && (scalar.contains([',', ':', '_']) || scalar.len() > 30)
}

/// The loader turns keys such as `80` and `true` into text; Ruby does not.
fn has_text_keys(node: &Node) -> bool {
    match &node.value {
        Value::Sequence(items) => items.iter().all(has_text_keys),
        Value::Mapping(entries) => entries.iter().all(|(key, node)| {
            key.parse::<f64>().is_err() && key.parse::<bool>().is_err() && has_text_keys(node)
        }),
        _ => true,
    }
}
