//! The shell's own commands, under the names of SQLite's shell and of psql.

use clap::ValueEnum;
use overspill::command::output::{Format, quoted};

use crate::failure::{Failure, Result};

pub enum Command {
    Help,
    Tables,
    /// Of all tables, or of the one that is named as in SQL.
    Schema(Option<String>),
    Indexes,
    Dump,
    Mode(Format),
    /// `None` toggles.
    Timer(Option<bool>),
    Quit,
    /// pg_dump's guard against commands that this shell does not have.
    Nothing,
}

pub const HELP: &str = "\
.tables                  List the tables, views and collections  (\\dt)
.schema [TABLE]          Print the statements that make them  (\\d)
.indexes                 List the indexes  (\\di)
.dump                    Print the schema and all rows as SQL
.mode table|csv|jsonl    Choose how rows are printed
.timer on|off            Say how long each statement takes  (\\timing)
.help                    Print this  (\\?)
.quit                    Leave, as Ctrl-D does  (\\q)

Tab completes names, the arrows and Ctrl-R search the history, and Ctrl-C cancels a statement.";

pub fn names() -> impl Iterator<Item = &'static str> {
    HELP.lines().filter(|line| line.starts_with('.')).filter_map(|line| line.split(' ').next())
}

impl Command {
    pub fn parse(line: &str) -> Result<Self> {
        let (name, rest) = line.split_once(char::is_whitespace).map_or((line, ""), |(name, rest)| (name, rest.trim()));
        Ok(match (name, rest) {
            (".help" | "\\?", "") => Self::Help,
            (".tables" | "\\dt" | "\\d", "") => Self::Tables,
            (".schema" | "\\d", table) => Self::Schema((!table.is_empty()).then(|| table.to_owned())),
            (".indexes" | "\\di", "") => Self::Indexes,
            (".dump", "") => Self::Dump,
            (".mode", format) if let Ok(format) = Format::from_str(format, true) => Self::Mode(format),
            (".timer" | "\\timing", "" | "on" | "off") => Self::Timer((!rest.is_empty()).then_some(rest == "on")),
            (".quit" | ".exit" | "\\q", "") => Self::Quit,
            ("\\restrict" | "\\unrestrict", _) => Self::Nothing,
            ("\\connect" | "\\c", _) => {
                return Err(Failure::new("a file is one database; dump one, with pg_dump and without --create"));
            }
            _ => return Err(Failure::new(format_args!("there is no command {}; .help lists them", quoted(line)))),
        })
    }
}
