//! Finding the delimiter and the header in a file's first rows.

use super::doubts::{check_comment, has_row_names, why_spaces};
use super::head::{Seen, number_columns, sample, usual_width};
use super::header::{Titles, looks_like_data};
use super::split::{Dialect, MOST_CELLS};
use crate::command::failure::{Failure, Result};
use crate::command::input::window::{Window, line_ends, line_len};
use crate::command::input::{InputArgs, can_delimit, too_long};
use crate::command::output::quoted;

const DELIMITERS: [u8; 4] = *b",;\t|";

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

impl Layout {
    /// Moves `window` to the first row of data. `None` if the file is blank.
    pub fn find(
        window: &mut Window,
        args: &InputArgs,
        likely: Option<u8>,
        notes: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        if let Some(width) = args.exact_width {
            return Self::exact(window, args, width).map(Some);
        }
        let stated = take_sep_line(window);
        while window.line < args.header_line.unwrap_or(0) && window.line_len()? != Some(0) {
            window.skip_line()?;
        }
        // A header that is commented out is the header all the same, if its line is named.
        if args.header_line.is_some() && args.comment.is_some_and(|mark| window.bytes().first() == Some(&mark)) {
            window.take(window.bytes().iter().take_while(|byte| Some(**byte) == args.comment).count(), 0);
        }
        // A long first row must not leave the sample without rows.
        while !window.ended() && sample(window, Dialect::new(b',', args)).len() < 2 && window.widen()? {}

        let delimiter = match args.delimiter.or(stated) {
            Some(delimiter) => delimiter,
            None => guess_delimiter(window, likely, args)?,
        };
        if [args.comment, args.escape].contains(&Some(delimiter)) {
            let delimiter = char::from(delimiter);
            return Err(Failure::new(format_args!(
                "{delimiter:?} is the delimiter, so it cannot be --comment or --escape"
            )));
        }
        let (dialect, mut rows, Titles { count: titles, rival }) = read_with(window, delimiter, args);
        if !args.no_header && has_row_names(window, &rows[titles..], dialect, rival.is_some()) {
            notes.push("the header is one cell short, so the first column is taken for R's row names".to_owned());
            rows[titles].cells.insert(0, String::new());
            rows[titles].cell_count += 1;
        }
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
        if args.comment.is_none() && args.header_line.is_none() {
            check_comment(window, &rows, titles, args, notes).map_err(|problem| at_first(&problem))?;
        }
        if first.cell_count <= 1 && args.delimiter.or(stated).is_none() {
            notes.extend(why_spaces(window, dialect));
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
                return Err(at_first(&format!("the header has numbers or dates where the rows do; {advice}")));
            }
            if let Some(rival) = rival.map(|at| rows[at].line) {
                let (start, line) = (quoted(first.cells[0].trim()), first.line);
                let doubt = format!("{start} may be a title, above a header on line {rival}");
                // Such a row would leave every other column without a name, so neither reading is the likelier.
                if first.width() == 1 && first.cell_count > 1 {
                    return Err(at_first(&format!(
                        "{doubt}; pass --header-line {rival}, or else --header-line {line}"
                    )));
                }
                notes.push(format!(
                    "line {line} is taken for the header, but {doubt}; if so, pass --header-line {rival}"
                ));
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

    /// For a file whose form is stated in full. Its first row is the header, if it has one.
    fn exact(window: &mut Window, args: &InputArgs, width: usize) -> Result<Self> {
        let dialect = Dialect::new(args.delimiter.unwrap_or(b','), args);
        let mut names = vec![String::new(); width];
        if !args.no_header {
            while !window.ended() && sample(window, dialect).is_empty() && window.widen()? {}
            if let Some(header) = sample(window, dialect).into_iter().next() {
                if let Some(problem) = header.problem {
                    return Err(Failure::new(format_args!("line {}: {problem}", header.line)));
                }
                window.take(header.end, line_ends(&window.bytes()[..header.end]));
                names = header.cells;
            }
        }
        Ok(Self { dialect, most_cells: names.len(), names, first_line: 1, header: Vec::new() })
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
        let (_, rows, Titles { count: titles, .. }) = read_with(window, delimiter, args);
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

/// The dialect, the sample, and which of its rows stand above the header.
fn read_with(window: &Window, delimiter: u8, args: &InputArgs) -> (Dialect, Vec<Seen>, Titles) {
    let mut dialect = Dialect::new(delimiter, args);
    let mut rows = sample(window, dialect);
    let is_spaced = |row: &Seen| row.cells.len() > 1 && row.cells[1..].iter().all(|cell| cell.starts_with(' '));
    if rows.get(Titles::find(&rows, args).count).is_some_and(is_spaced) {
        dialect.spaced = true;
        rows = sample(window, dialect);
    }
    let titles = Titles::find(&rows, args);
    (dialect, rows, titles)
}
