//! Messages and progress, on standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use super::printable;

/// Writes a line to standard error, with control characters escaped. A closed stream is no reason to stop.
pub fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("{}\n", printable(&message.to_string())).as_bytes());
}

/// "1 row", "1,200 rows".
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('x') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", HumanCount(count))
}

/// A bar that shows only on a terminal, and is cleared when its last clone is dropped.
#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start(phase: &'static str, total: Option<u64>) -> Self {
        let progress = Self(ProgressBar::no_length().with_finish(ProgressFinish::AndClear));
        progress.phase(phase, total);
        if !progress.0.is_hidden() {
            progress.0.enable_steady_tick(Duration::from_millis(100));
        }
        progress
    }

    /// Shows a spinner while `work` runs.
    pub fn during<T>(phase: &'static str, work: impl FnOnce() -> T) -> T {
        let _spinner = Self::start(phase, None);
        work()
    }

    /// Starts again from nothing. Without a total, a spinner stands for the bar.
    pub fn phase(&self, name: &'static str, total: Option<u64>) {
        let template = match total {
            Some(_) => "{prefix:>10} [{wide_bar}] {percent:>3}% {elapsed:>3} {msg}",
            None => "{prefix:>10} {spinner} {elapsed:>3} {msg}",
        };
        self.0.set_style(ProgressStyle::with_template(template).expect("a valid template").progress_chars("=> "));
        self.0.set_prefix(name);
        self.advance(0, total.unwrap_or(0));
        self.0.force_draw();
    }

    pub fn advance(&self, done: u64, total: u64) {
        self.0.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
    }

    pub fn show_rows(&self, rows: u64) {
        if !self.0.is_hidden() {
            self.0.set_message(counted(rows, "row"));
        }
    }

    /// Like [`say`], above the bar.
    pub fn say(&self, message: impl Display) {
        self.0.suspend(|| say(message));
    }
}
