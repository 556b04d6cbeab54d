//! Chosen templates, compared with Ruby.

use crate::oracle::compare;
use crate::skips_ruby;

pub(crate) const EXPRESSIONS: &str = include_str!("cases/expressions.txt");

/// The templates that are set apart by `====` lines.
pub(crate) fn whole_templates() -> Vec<String> {
    include_str!("cases/templates.txt")
        .split("====\n")
        .map(str::to_owned)
        .collect()
}

fn printing(expressions: &str) -> Vec<String> {
    expressions
        .lines()
        .filter(|line| !line.is_empty())
        .map(|line| format!("<%= ({line}).inspect %>"))
        .collect()
}

fn assert_all_render(templates: &[String]) {
    let agreement = compare(templates);
    assert!(
        agreement.rendered == templates.len(),
        "{:#?} {:#?}",
        agreement.handed_over,
        agreement.failed
    );
}

#[test]
fn every_built_in_method_gives_rubys_result() {
    if !skips_ruby() {
        assert_all_render(&printing(EXPRESSIONS));
    }
}

#[test]
fn whole_templates_give_rubys_result() {
    if !skips_ruby() {
        assert_all_render(&whole_templates());
    }
}

#[test]
fn common_mistakes_are_errors_without_asking_ruby() {
    if skips_ruby() {
        return;
    }
    let templates = printing(include_str!("cases/mistakes.txt"));
    let agreement = compare(&templates);
    assert!(agreement.failed.len() == templates.len(), "{agreement:#?}");
}

#[test]
fn what_cannot_be_matched_exactly_is_left_to_ruby() {
    if skips_ruby() {
        return;
    }
    let templates = printing(include_str!("cases/beyond.txt"));
    let agreement = compare(&templates);
    assert!(
        agreement.handed_over.len() == templates.len(),
        "{agreement:#?}"
    );
}
