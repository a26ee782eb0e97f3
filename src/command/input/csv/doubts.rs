//! Signs that a file needs a flag which it was not given.

use std::collections::HashSet;

use super::head::{Seen, sample, usual_width};
use super::split::Dialect;
use crate::command::input::InputArgs;
use crate::command::input::window::Window;

const COMMENT_MARKS: [u8; 2] = *b"#%";

pub const COMMENT_ADVICE: &str = "if it is a comment, pass --comment '#'";

/// An error if `rows[first]`, which would start the table, is likely a comment, and a note if it may be one.
pub fn check_comment(
    window: &Window,
    rows: &[Seen],
    first: usize,
    args: &InputArgs,
    notes: &mut Vec<String>,
) -> Result<(), String> {
    let line = rows[first].line;
    if let Some(mark) = comment_mark(window, rows, first) {
        let other = if args.no_header { String::new() } else { format!(", or else --header-line {line}") };
        return Err(format!("this looks like a comment; pass --comment '{mark}'{other}"));
    }
    if !args.no_header && window.bytes()[rows[first].start..].starts_with(b"# ") {
        notes.push(format!("line {line} is taken for the header; {COMMENT_ADVICE}"));
    }
    Ok(())
}

/// The mark, if `rows[header]` looks like one comment among others, or like one alone on its line.
fn comment_mark(window: &Window, rows: &[Seen], header: usize) -> Option<char> {
    let starts = |row: &Seen| window.bytes()[row.start];
    let (first, mark) = (&rows[header], Some(starts(&rows[header])).filter(|mark| COMMENT_MARKS.contains(mark))?);
    let is_marked = |at: usize| rows.get(at).is_some_and(|row| starts(row) == mark);
    // In a list of colours or tags, every line has the mark.
    let mut lines = window.bytes().split(|byte| matches!(byte, b'\n' | b'\r'));
    let marks_data = lines.all(|line| line.first().is_none_or(|byte| *byte == mark));
    let is_name = first.cell_count > 1 && first.cells.first().is_some_and(|cell| cell.trim().len() == 1);
    let in_block = !is_name && !marks_data && (is_marked(header + 1) || header.checked_sub(1).is_some_and(is_marked));
    let is_prose = first.cell_count == 1 && window.bytes()[first.start..].starts_with(b"# ");
    (in_block || is_prose).then_some(mark.into())
}

/// Advice for a file of one column, if spaces would split its rows evenly.
pub fn why_spaces(window: &Window, dialect: Dialect) -> Option<String> {
    let rows = sample(window, Dialect { delimiter: b' ', spaced: false, ..dialect });
    let (width, lower_half) = (rows.last()?.filled().count(), &rows[rows.len() / 2..]);
    let is_even = lower_half.iter().all(|row| row.problem.is_none() && row.filled().count() == width);
    let has_header = rows[..rows.len() / 2].iter().any(|row| (width..=width + 1).contains(&(row.filled().count() + 1)));
    let squeezed =
        if usual_width(lower_half) > width + 1 { ", once `tr -s ' '` has made each gap one space" } else { "" };
    let is_table = is_even && has_header && width > 1 && rows[0].filled().count() > 1;
    is_table.then(|| format!("the rows have one column; if spaces divide it, pass --delimiter ' '{squeezed}"))
}

/// Whether the first of `rows` lacks a cell above the names of the others, as in R's tables.
pub fn has_row_names(window: &Window, rows: &[Seen], dialect: Dialect, has_rival: bool) -> bool {
    let Some((header, body)) = rows.split_first() else { return false };
    let names: HashSet<_> = body.iter().filter_map(|row| row.cells.first()).collect();
    let is_quoted = rows.iter().all(|row| window.bytes()[row.start] == b'"');
    let is_wide = header.cell_count > 1;
    // Without R's quotes, a comma too many is more likely a cell's own, and a short first line may be a title.
    let is_likely = if is_quoted { is_wide || !has_rival } else { is_wide && !has_rival && dialect.delimiter != b',' };
    is_likely
        && names.len() == body.len()
        && body.iter().all(|row| row.cell_count == header.cell_count + 1 && !row.cells[0].is_empty())
        && body.iter().filter(|row| row.is_empty_from(header.cell_count)).count() * 2 < body.len()
}
