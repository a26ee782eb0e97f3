//! Finding the delimiter and the header in a file's first rows.

use std::collections::{HashMap, HashSet};

use super::split::{Beyond, Dialect, MOST_CELLS};
use crate::failure::{Failure, Result};
use crate::input::window::{Window, line_ends, line_len};
use crate::input::{InputArgs, can_delimit, too_long, utf8};
use crate::output::quoted;
use crate::types::{Notation, Type};

const DELIMITERS: [u8; 4] = *b",;\t|";
const ROWS_SEEN: usize = 100;

pub struct Layout {
    pub dialect: Dialect,
    /// As written, and empty where a column has none.
    pub names: Vec<String>,
    /// The cells that a row may have: more than `names` if the file's habit is a trailing delimiter.
    pub most_cells: usize,
    /// The header's line, or the first row's if there is no header.
    pub first_line: u64,
    /// As in the file, without its line end. Empty if there is none, or if it could as well be a row.
    header: Vec<u8>,
}

/// A row of the sample that is not blank.
struct Seen {
    line: u64,
    start: usize,
    end: usize,
    cells: Vec<String>,
    cell_count: usize,
    after_blank: bool,
    problem: Option<String>,
}

impl Seen {
    fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.trim().is_empty())
    }

    fn is_empty_from(&self, column: usize) -> bool {
        self.cells.iter().skip(column).all(|cell| cell.trim().is_empty())
    }
}

impl Layout {
    /// Moves `window` to the first row of data. `None` if the file is blank.
    pub fn find(
        window: &mut Window,
        args: &InputArgs,
        likely: Option<u8>,
        notes: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let stated = take_sep_line(window);
        while window.line < args.header_line.unwrap_or(0) && window.line_len()? != Some(0) {
            window.skip_line()?;
        }
        // A long first row must not leave the sample without rows.
        while !window.ended() && sample(window, Dialect::new(b',', args)).len() < 2 && window.widen()? {}

        let delimiter = match args.delimiter.or(stated) {
            Some(delimiter) => delimiter,
            None => guess_delimiter(window, likely, args)?,
        };
        let (dialect, rows, titles) = read_with(window, delimiter, args);
        let Some((first, body)) = rows[titles..].split_first() else {
            return match args.header_line {
                _ if !window.ended() => Err(Failure::new(too_long(window))),
                Some(line) => Err(Failure::new(format_args!("there is no header on line {line}"))),
                None => Ok(None),
            };
        };
        let at_first = |problem: &str| Failure::new(format_args!("line {}: {problem}", first.line));
        if first.cell_count > MOST_CELLS {
            return Err(at_first(&format!("{} columns are past the limit of {MOST_CELLS}", first.cell_count)));
        }
        let usual = usual_width(&rows[titles..]);
        let mut names = if args.no_header { vec![String::new(); usual] } else { first.cells.clone() };
        let unused = |column: usize| column > 0 && rows[titles..].iter().all(|row| row.is_empty_from(column));
        let mut most_cells = names.len();
        while names.last().is_some_and(|name| name.trim().is_empty()) && unused(names.len() - 1) {
            names.pop();
        }
        if body.iter().filter(|row| row.cell_count == most_cells + 1 && row.is_empty_from(names.len())).count() * 2
            > body.len()
        {
            most_cells += 1;
        }

        let mut header = Vec::new();
        if args.no_header {
            window.take(first.start, first.line - window.line);
        } else {
            if let Some(problem) = &first.problem {
                return Err(at_first(problem));
            }
            if args.header_line.is_none() && looks_like_data(first, body) {
                let advice = format!("pass --no-header, or --header-line {} if these are the names", first.line);
                return Err(at_first(&format!("the header has numbers where the rows do; {advice}")));
            }
            if titles > 0 {
                let (title, line) = (quoted(rows[0].cells[0].trim()), first.line);
                notes.push(format!("the header is on line {line}, below {title}; if it is not, pass --header-line"));
            }
            if number_columns(body, names.len()).next().is_some() {
                header = window.bytes()[first.start..first.end].trim_ascii_end().to_vec();
            }
            window.take(first.end, line_ends(&window.bytes()[..first.end]));
        }
        Ok(Some(Self { dialect, names, most_cells, first_line: first.line, header }))
    }

    /// Whether `row` is the header again, as where files were joined end to end.
    #[inline]
    pub fn is_header(&self, row: &str) -> bool {
        !self.header.is_empty() && row.trim_start_matches('\u{feff}').trim_ascii_end().as_bytes() == self.header
    }
}

/// Takes Excel's `sep=;` line, if there is one.
fn take_sep_line(window: &mut Window) -> Option<u8> {
    let len = line_len(window.bytes(), window.ended())?;
    let line = &window.bytes()[..len];
    let (word, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let (&delimiter, rest) = rest.split_first()?;
    let alone = rest.iter().all(|byte| *byte == delimiter || b"\"\r\n".contains(byte));
    if !(word.eq_ignore_ascii_case(b"sep=") && alone && can_delimit(delimiter)) {
        return None;
    }
    window.take(len, 1);
    Some(delimiter)
}

/// The delimiter under which most rows fit the header.
fn guess_delimiter(window: &Window, likely: Option<u8>, args: &InputArgs) -> Result<u8> {
    let mut scores = DELIMITERS.map(|delimiter| {
        let (_, rows, titles) = read_with(window, delimiter, args);
        let width = rows.get(titles).filter(|header| header.problem.is_none()).map_or(0, |header| header.cell_count);
        let fits = |row: &&Seen| width > 1 && row.cell_count >= width && row.is_empty_from(width);
        let fitting = rows[titles..].iter().filter(fits).count();
        ((fitting, Some(delimiter) == likely, usize::MAX - titles), delimiter)
    });
    scores.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    let [(best, delimiter), (next, other), ..] = scores;
    if best.0 == 0 {
        return Ok(likely.unwrap_or(b','));
    }
    if best == next {
        let [one, other] = [delimiter, other].map(char::from);
        return Err(Failure::new(format_args!("both {one:?} and {other:?} split the rows evenly; pass --delimiter")));
    }
    Ok(delimiter)
}

/// The dialect, the sample, and how many of its rows stand above the header.
fn read_with(window: &Window, delimiter: u8, args: &InputArgs) -> (Dialect, Vec<Seen>, usize) {
    let finds_titles = args.header_line.is_none() && !args.no_header;
    let titles_of = |rows: &[Seen]| if finds_titles { count_titles(rows) } else { 0 };
    let mut dialect = Dialect::new(delimiter, args);
    let mut rows = sample(window, dialect);
    let is_spaced = |row: &Seen| row.cells.len() > 1 && row.cells[1..].iter().all(|cell| cell.starts_with(' '));
    if rows.get(titles_of(&rows)).is_some_and(is_spaced) {
        dialect.spaced = true;
        rows = sample(window, dialect);
    }
    let titles = titles_of(&rows);
    (dialect, rows, titles)
}

fn sample(window: &Window, dialect: Dialect) -> Vec<Seen> {
    let bytes = window.bytes();
    let (mut rows, mut spans, mut start, mut line, mut after_blank) = (Vec::new(), Vec::new(), 0, window.line, false);
    let mut cells_kept = 0;
    while start < bytes.len()
        && rows.len() < ROWS_SEEN
        && cells_kept < 2 * MOST_CELLS
        && let Some(extent) =
            dialect.split(&bytes[start..], Beyond::of_sample(&bytes[start..], window.ended()), &mut spans)
    {
        let end = start + extent.len;
        let blank = extent.problem.is_none() && dialect.is_blank(&bytes[start..end], &spans);
        if !blank {
            let text = utf8(&bytes[start..end]);
            // Invalid text keeps its shape, so that the delimiter is found and the real cause is named.
            let ascii =
                || bytes[start..end].iter().map(|&byte| if byte.is_ascii() { byte.into() } else { '?' }).collect();
            let shape = text.as_ref().map_or_else(|_| ascii(), |text| text.to_string());
            let cells = spans.iter().map(|cell| cell.text(&shape).into_owned()).collect();
            let problem = extent.problem.map(str::to_owned).or(text.err());
            cells_kept += spans.len();
            rows.push(Seen { line, start, end, cells, cell_count: extent.cell_count, after_blank, problem });
        }
        (start, line, after_blank) = (end, line + extent.line_ends, blank);
    }
    rows
}

/// The commonest number of cells; of equally common ones, the greatest.
fn usual_width(rows: &[Seen]) -> usize {
    let mut counts = HashMap::<usize, usize>::new();
    rows.iter().for_each(|row| *counts.entry(row.cell_count).or_default() += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(1, |(width, _)| width.max(1))
}

/// How many rows stand above the header. Sparse first rows count only with evidence that a header follows them.
fn count_titles(rows: &[Seen]) -> usize {
    let width = usual_width(&rows[rows.len() / 2..]);
    let is_sparse = |row: &Seen| row.filled().count() * 2 <= width && !row.cells.is_empty();
    let sparse = rows.iter().take_while(|row| is_sparse(row)).count();
    let narrow = rows.iter().take_while(|row| row.filled().count() < width && !row.cells.is_empty()).count();
    let is_header = |at: usize| {
        let Some((header, body)) = rows[at..].split_first().filter(|_| at > 0) else { return false };
        let has_names = !header.filled().any(|cell| is_number(cell))
            && header.filled().collect::<HashSet<_>>().len() == header.filled().count();
        let heads_numbers = number_columns(body, width).any(|column| !header.is_empty_from(column));
        let unpadded = rows[..at].iter().all(|row| row.cell_count < width);
        let above_are_words =
            !rows[1..at].iter().any(|row| row.cell_count == width && row.filled().any(|cell| is_number(cell)));
        let set_apart = header.after_blank && (has_names || unpadded) && (unpadded || at <= sparse);
        let named = has_names && at <= sparse && above_are_words && (heads_numbers || (unpadded && width > 2));
        (width - 1..=width + 1).contains(&header.cell_count) && !is_sparse(header) && (set_apart || named)
    };
    [narrow, sparse].into_iter().find(|&at| is_header(at)).unwrap_or(0)
}

/// Whether no column of numbers has a word above it. Years are fine names.
fn looks_like_data(header: &Seen, body: &[Seen]) -> bool {
    let names: Vec<_> = number_columns(body, header.cells.len()).map(|column| header.cells[column].trim()).collect();
    let years: Option<Vec<_>> =
        names.iter().map(|name| name.parse().ok().filter(|year| (1800..2200).contains(year))).collect();
    let are_years =
        years.is_some_and(|years: Vec<u16>| years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b));
    names.iter().all(|name| is_number(name)) && !are_years
}

/// The columns in which most filled cells are numbers.
fn number_columns(rows: &[Seen], width: usize) -> impl Iterator<Item = usize> {
    (0..width.min(MOST_CELLS)).filter(|&column| {
        let cells = || rows.iter().filter_map(|row| row.cells.get(column)).filter(|cell| !cell.trim().is_empty());
        cells().filter(|cell| is_number(cell)).count() * 2 > cells().count()
    })
}

fn is_number(cell: &str) -> bool {
    [Notation::Plain, Notation::Comma].into_iter().any(|notation| Type::Float.convert(cell, notation).is_some())
}
