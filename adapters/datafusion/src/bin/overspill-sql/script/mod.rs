//! Where steps come from. Standard input is read as it is needed, so a dump of any size can be piped in.

mod completion;
mod editor;
mod piped;
mod splitter;

use std::collections::VecDeque;
use std::io::{self, IsTerminal};

use datafusion_overspill::command::pieces;

use self::editor::Editor;
use self::piped::Piped;
use self::splitter::Splitter;
pub use self::splitter::{Action, Place, Step};
use crate::failure::{Failure, Result};

pub struct Script {
    lines: Lines,
    splitter: Splitter,
    ready: VecDeque<Step>,
}

enum Lines {
    /// All steps are ready from the start.
    Commands,
    Piped(Piped),
    Typed(Box<Editor>),
}

pub enum Line {
    /// With its ending.
    Text(String),
    /// Ctrl-C has dropped what was being typed.
    Abandoned,
    End,
}

impl Script {
    pub fn from_commands(commands: &[String]) -> Result<Self> {
        let mut ready = VecDeque::new();
        for command in commands {
            let mut splitter = Splitter::default();
            for line in command.trim_start_matches('\u{feff}').split_inclusive('\n') {
                splitter.add(line, &mut ready)?;
            }
            ready.extend(splitter.finish());
        }
        let has_several = ready.len() > 1;
        for (step, number) in ready.iter_mut().zip(1..) {
            step.place = if has_several { Place::ByNumber(number) } else { Place::Unnamed };
        }
        Ok(Self { lines: Lines::Commands, splitter: Splitter::default(), ready })
    }

    pub fn from_stdin() -> Result<Self> {
        let lines = if io::stdin().is_terminal() {
            Lines::Typed(Box::new(Editor::new()?))
        } else {
            Lines::Piped(Piped::start())
        };
        Ok(Self { lines, splitter: Splitter::default(), ready: VecDeque::new() })
    }

    pub fn is_interactive(&self) -> bool {
        matches!(self.lines, Lines::Typed(_))
    }

    /// Whether standard input is free to be the rows of a COPY.
    pub fn is_from_flags(&self) -> bool {
        matches!(self.lines, Lines::Commands)
    }

    pub fn is_in_dump(&self) -> bool {
        self.splitter.is_in_dump
    }

    /// The steps that have been read and not yet run.
    pub fn ready(&self) -> impl Iterator<Item = &Step> {
        self.ready.iter()
    }

    /// Forgets what was typed or pasted after a statement that Ctrl-C has cancelled.
    pub fn drop_ready(&mut self) {
        self.ready.clear();
        self.splitter = Splitter::default();
        if let Lines::Typed(editor) = &mut self.lines {
            editor.drop_unread();
        }
    }

    /// Whether it is known to change nothing in the database.
    pub fn only_reads(&self) -> bool {
        self.is_from_flags()
            && self.ready().all(|step| match &step.action {
                Action::Statement(sql) => only_reads(sql),
                Action::Command(_) => true,
            })
    }

    /// Statements hold data, which an encrypted database must not leave in a plain file.
    pub fn save_no_history(&mut self) {
        if let Lines::Typed(editor) = &mut self.lines {
            editor.history = None;
        }
    }

    /// For the line editor to complete.
    pub fn offer_names(&mut self, names: Vec<String>) {
        if let Lines::Typed(editor) = &mut self.lines {
            editor.offer_names(names);
        }
    }

    pub async fn next(&mut self, prompt: &str) -> Result<Option<Step>> {
        while self.ready.is_empty() {
            let line = match &mut self.lines {
                Lines::Commands => return Ok(None),
                Lines::Piped(piped) => piped.line().await?,
                Lines::Typed(editor) if self.splitter.is_idle() => editor.first_line(prompt)?,
                Lines::Typed(editor) => editor.later_line("...> ")?,
            };
            match line {
                Line::Text(line) => self.splitter.add(&line, &mut self.ready)?,
                Line::Abandoned => self.splitter = Splitter::default(),
                // Half of a DELETE must not run because Ctrl-D was pressed.
                Line::End if self.is_interactive() => return Ok(None),
                Line::End => {
                    self.splitter.check_whole()?;
                    return Ok(self.splitter.finish());
                }
            }
        }
        if let (Lines::Typed(editor), true) = (&mut self.lines, self.splitter.is_idle()) {
            editor.remember();
        }
        Ok(self.ready.pop_front())
    }

    /// The next line of the rows that follow COPY ... FROM STDIN. `None` after the last.
    pub async fn row_line(&mut self) -> Result<Option<String>> {
        let line = match &mut self.lines {
            Lines::Commands => Line::End,
            Lines::Piped(piped) => piped.line().await?,
            Lines::Typed(editor) => editor.unremembered_line("row> ")?,
        };
        match line {
            Line::Text(line) => {
                self.splitter.pass_line();
                Ok(Some(line).filter(|line| line.trim_end_matches(['\r', '\n']) != "\\."))
            }
            Line::Abandoned => Err(Failure::Interrupted),
            Line::End => self.splitter.check_whole().map(|()| None),
        }
    }
}

fn only_reads(sql: &str) -> bool {
    let is_among = |words: &str, word: &str| words.split(' ').any(|known| known.eq_ignore_ascii_case(word));
    let words = || pieces(sql).map(|(_, word)| word).filter(|word| *word != "(");
    let (first, second) = (words().next().unwrap_or_default(), words().nth(1).unwrap_or_default());
    let reads = match &*first.to_ascii_lowercase() {
        "copy" => words().any(|word| is_among("to", word)),
        "create" => words().take(4).any(|word| is_among("external", word)),
        "explain" if !is_among("analyze", second) => return true,
        other => is_among("select with values table from show describe desc explain set reset", other),
    };
    reads && !words().any(|word| is_among("insert update delete merge into nextval setval", word))
}
