//! Text in columns.

use super::line::{Line, Tone, pad};

pub(crate) type Cell = (Tone, String);

/// Nothing at all if there is no row.
pub(crate) fn table<const N: usize>(headings: [&str; N], mut rows: Vec<[Cell; N]>) -> Vec<Line> {
    if !rows.is_empty() {
        rows.insert(
            0,
            headings.map(|heading| (Tone::Strong, heading.to_owned())),
        );
    }
    columns(&rows)
}

pub(crate) fn columns(rows: &[impl AsRef<[Cell]>]) -> Vec<Line> {
    let mut widths = vec![0; rows.first().map_or(0, |row| row.as_ref().len())];
    // The last column is not padded.
    let padded = widths.len().saturating_sub(1);
    for row in rows {
        for (width, (_, text)) in widths.iter_mut().zip(row.as_ref()).take(padded) {
            *width = (text.chars().count() + 2).max(*width);
        }
    }
    let line = |row: &[Cell]| {
        let cells = row.iter().zip(&widths);
        cells.fold(Line::default(), |line, ((tone, text), width)| {
            line.then(*tone, pad(text, *width))
        })
    };
    rows.iter().map(|row| line(row.as_ref())).collect()
}
