//! krane's log of `render`.

use moorline_deploy::FaultClass;

use super::log::{Banner, Log, Summary};
use super::refusal;
use crate::environment::Level;
use crate::output::line::Line;
use crate::output::rendering::Rendering;

pub(crate) fn rendering(rendering: &Rendering, level: Level) -> Vec<Line> {
    let mut log = Log::new(level);
    log.phase("Initializing render task");
    rendering
        .warnings
        .iter()
        .for_each(|warning| log.text(Level::Warn, warning));
    if !rendering.files.is_empty() || rendering.faults.is_empty() {
        log.phase("Rendering template(s)");
    }
    for file in &rendering.files {
        log.info(format!("Rendering {}...", file.name));
        if let Some(notice) = file.ruby_notice() {
            log.text(Level::Debug, notice);
        }
        match file.blank_warning() {
            Some(warning) => log.text(Level::Warn, warning),
            None if file.failed => {
                log.text(Level::Error, format!("Failed to render {}", file.name))
            }
            None => log.info(format!("Rendered {}", file.name)),
        }
    }

    let (templates, others): (Vec<_>, Vec<_>) = rendering
        .faults
        .iter()
        .partition(|fault| fault.class == FaultClass::Input);
    let mut summary = Summary::default();
    if !others.is_empty() {
        summary.fragments.push("configuration invalid".to_owned());
        summary
            .paragraphs
            .push(others.into_iter().flat_map(refusal::bullet).collect());
    }
    if !templates.is_empty() {
        summary
            .fragments
            .push(format!("failed to render {} template(s)", templates.len()));
        summary
            .paragraphs
            .extend(templates.into_iter().map(refusal::invalid_template));
    }
    if rendering.faults.is_empty() {
        summary.fragments.push(format!(
            "successfully rendered {} template(s)",
            rendering.files.len()
        ));
        log.result(Banner::Success, summary);
    } else {
        summary
            .paragraphs
            .push(vec![Line::plain("Nothing was printed.")]);
        log.result(Banner::Failure, summary);
    }
    log.take()
}
