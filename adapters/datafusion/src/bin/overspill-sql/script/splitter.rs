//! Cutting lines into statements and commands.

use std::collections::VecDeque;

use datafusion_overspill::command::{Scanner, pieces};

use crate::dump::{FIRST_LINE, LAST_LINE};
use crate::failure::{Failure, Result};

pub struct Step {
    /// Where it starts.
    pub line: u64,
    pub place: Place,
    pub action: Action,
}

/// How a message names a step.
pub enum Place {
    ByLine,
    /// Among those of the flags, from 1.
    ByNumber(u64),
    /// It is the only one.
    Unnamed,
}

pub enum Action {
    /// Without its semicolon.
    Statement(String),
    /// A line such as `.tables` or `\dt`.
    Command(String),
}

const SQLITE_DUMP: &str = "this is a dump of SQLite's, whose types and quoting differ from ours. Create the tables here, \
    export each with `sqlite3 -json old.db 'SELECT * FROM t' > t.json`, and load it with COPY t FROM 't.json'";

#[derive(Default)]
pub struct Splitter {
    scanner: Scanner,
    lines_read: u64,
    /// The statement so far, and its first line.
    open: Option<(String, u64)>,
    /// The comment that starts a dump has come, and not yet the one that ends it.
    pub is_in_dump: bool,
    has_had_statement: bool,
}

impl Splitter {
    /// Whether nothing is waiting for more lines.
    pub fn is_idle(&self) -> bool {
        self.open.is_none() && self.scanner.is_in_code()
    }

    pub fn pass_line(&mut self) {
        self.lines_read += 1;
    }

    pub fn add(&mut self, line: &str, steps: &mut VecDeque<Step>) -> Result<()> {
        self.lines_read += 1;
        match line.trim() {
            _ if !self.is_idle() => {}
            "-- PostgreSQL database dump" | FIRST_LINE => self.is_in_dump = true,
            "-- PostgreSQL database dump complete" | LAST_LINE => self.is_in_dump = false,
            command if command.starts_with(['.', '\\']) => {
                steps.push_back(step(self.lines_read, Action::Command(command.trim_end_matches(';').to_owned())));
                return Ok(());
            }
            _ => {}
        }
        let (mut at, mut start) = (0, 0);
        while let Some(piece) = self.scanner.next_piece(line, &mut at) {
            if self.scanner.has_comment_with_bare_cr() {
                break;
            }
            if &line[piece.clone()] != ";" {
                if self.open.is_none() {
                    (self.open, start) = (Some((String::new(), self.lines_read)), piece.start);
                }
            } else if let Some((mut sql, first_line)) = self.open.take() {
                sql.push_str(&line[start..piece.start]);
                if !std::mem::replace(&mut self.has_had_statement, true) && starts_sqlite_dump(&sql) {
                    return Err(Failure::new(SQLITE_DUMP));
                }
                steps.push_back(step(first_line, Action::Statement(sql)));
            }
        }
        if self.scanner.has_comment_with_bare_cr() {
            let line = self.lines_read;
            return Err(Failure::new(format_args!(
                "line {line}: a comment ends in CR alone; save the script with LF or CRLF"
            )));
        }
        self.open.iter_mut().for_each(|(sql, _)| sql.push_str(&line[start..]));
        Ok(())
    }

    /// At the end of the input, fails if that shows it to be cut.
    pub fn check_whole(&self) -> Result<()> {
        match self.is_in_dump {
            true => Err(Failure::new("the dump is cut short: it lacks its closing comment")),
            false => Ok(()),
        }
    }

    /// The last statement needs no semicolon.
    pub fn finish(&mut self) -> Option<Step> {
        // The parser is the one to say that a comment was left open.
        let comment = (!std::mem::take(&mut self.scanner).is_in_code()).then(|| ("/*".to_owned(), self.lines_read));
        self.open.take().or(comment).map(|(sql, line)| step(line, Action::Statement(sql)))
    }
}

fn step(line: u64, action: Action) -> Step {
    Step { line, place: Place::ByLine, action }
}

fn starts_sqlite_dump(sql: &str) -> bool {
    let mut words = pieces(sql).map(|(_, word)| word);
    ["PRAGMA", "foreign_keys", "=", "OFF"]
        .iter()
        .all(|known| words.next().is_some_and(|word| word.eq_ignore_ascii_case(known)))
}
