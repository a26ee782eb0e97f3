//! Keeping a spreadsheet from running the text in a CSV file.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::failure::say;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formulas {
    Guarded,
    Raw,
}

/// Serves one statement.
#[derive(Debug)]
pub struct Guard {
    formulas: Formulas,
    guarded_cells: AtomicU64,
}

impl Guard {
    pub fn new(formulas: Formulas) -> Self {
        Self { formulas, guarded_cells: AtomicU64::new(0) }
    }

    pub fn apply<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.formulas == Formulas::Raw || !would_run(text) {
            return text.into();
        }
        self.guarded_cells.fetch_add(1, Relaxed);
        format!("'{text}").into()
    }

    pub fn report(&self) {
        if let cells @ 1.. = self.guarded_cells.load(Relaxed) {
            say(&format!(
                "note: put an apostrophe before {cells} cell(s) that a spreadsheet would run; --raw leaves it out"
            ));
        }
    }
}

fn would_run(text: &str) -> bool {
    let first = text.chars().find(|c| matches!(c, '\t' | '\r') || !c.is_whitespace());
    first.is_some_and(|first| "=+-@＝＋－＠\t\r".contains(first)) && text.parse::<f64>().is_err()
}
