//! Lines that a person types, with editing and a history.

use std::collections::VecDeque;
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, CompletionType, Config};

use super::Line;
use super::completion::Names;
use crate::failure::{Failure, Result};

const REMEMBERED_ENTRIES: usize = 2000;

pub struct Editor {
    editor: rustyline::Editor<Names, FileHistory>,
    pub history: Option<PathBuf>,
    /// The lines of the statement in hand, which the history keeps as one entry.
    entry: String,
    /// The rest of what was pasted or recalled.
    unread: VecDeque<String>,
}

fn failure(error: ReadlineError) -> Failure {
    Failure::new(format_args!("could not read from the terminal: {error}"))
}

impl Editor {
    pub fn new() -> Result<Self> {
        let config = Config::builder().max_history_size(REMEMBERED_ENTRIES).map_err(failure)?;
        // Prompts stay out of the output, where that goes to a file.
        let config = config.behavior(Behavior::PreferTerm).completion_type(CompletionType::List);
        let mut editor = rustyline::Editor::with_config(config.history_ignore_space(true).build()).map_err(failure)?;
        editor.set_helper(Some(Names::default()));
        let history = match std::env::var_os("OVERSPILL_SQL_HISTORY") {
            Some(path) => Some(PathBuf::from(path)).filter(|path| path != ""),
            None => std::env::home_dir().map(|home| home.join(".overspill_sql_history")),
        };
        // The first session has none.
        history.iter().for_each(|path| drop(editor.load_history(path)));
        Ok(Self { editor, history, entry: String::new(), unread: VecDeque::new() })
    }

    pub fn offer_names(&mut self, names: Vec<String>) {
        self.editor.set_helper(Some(Names(names)));
    }

    pub fn first_line(&mut self, prompt: &str) -> Result<Line> {
        self.remember();
        self.later_line(prompt)
    }

    pub fn later_line(&mut self, prompt: &str) -> Result<Line> {
        let line = self.unremembered_line(prompt)?;
        if let Line::Text(text) = &line {
            self.entry.push_str(text);
        }
        Ok(line)
    }

    pub fn unremembered_line(&mut self, prompt: &str) -> Result<Line> {
        if self.unread.is_empty() {
            match self.editor.readline(prompt) {
                Ok(text) => self.unread.extend(text.split('\n').map(|line| format!("{line}\n"))),
                Err(ReadlineError::Interrupted) => return Ok(Line::Abandoned),
                Err(ReadlineError::Eof) => {}
                Err(error) => return Err(failure(error)),
            }
        }
        Ok(self.unread.pop_front().map_or(Line::End, Line::Text))
    }

    /// Forgets the rest of what was pasted.
    pub fn drop_unread(&mut self) {
        self.unread.clear();
    }

    /// A history that cannot be saved is no reason to stop.
    pub fn remember(&mut self) {
        let entry = std::mem::take(&mut self.entry);
        if self.editor.add_history_entry(entry.trim_end()).is_ok_and(|is_new| is_new) {
            self.history.iter().for_each(|path| drop(self.editor.append_history(path)));
        }
    }
}
