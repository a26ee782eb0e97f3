//! Fitting a table's columns into the terminal's width, and saying what that cost.

use std::collections::HashSet;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{counted, quoted};

/// Between two columns.
pub(super) const GAP: &str = "  ";

/// `COLUMNS` decides, as in other programs. Without it, a pipe or a file takes any width.
pub(super) fn line_width() -> usize {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|columns| *columns > 0);
    stated.or_else(|| Some(console::Term::stdout().size_checked()?.1.into())).unwrap_or(usize::MAX)
}

/// The width at which a column is still of use, and that at which it is whole.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub least: usize,
    pub most: usize,
}

/// The widths of as many first columns as fit in `line`, and of one at least.
pub(super) fn widths(needs: &[Need], line: usize) -> Vec<usize> {
    let (mut widths, mut spare) = (Vec::new(), line);
    for need in needs {
        let (width, gap) = if widths.is_empty() { (need.least.min(line), 0) } else { (need.least, GAP.len()) };
        let Some(left) = spare.checked_sub(gap + width) else { break };
        widths.push(width);
        spare = left;
    }
    for _ in 0..spare {
        let cut = widths.iter_mut().zip(needs).filter(|(width, need)| **width < need.most);
        let Some(narrowest) = cut.map(|(width, _)| width).min() else { break };
        *narrowest += 1;
    }
    widths
}

/// `text` with an ellipsis for its end, if it is wider than `width`.
pub(super) fn cut(text: &str, width: usize) -> Option<String> {
    if text.width() <= width {
        return None;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    let mut kept: String = text.chars().take_while(fits).collect();
    // Some sequences are wider than their characters.
    while kept.width() >= width && kept.pop().is_some() {}
    Some(kept + "…")
}

#[derive(Default)]
pub(super) struct LeftOut {
    pub cut_cells: u64,
    columns: Vec<String>,
    seen: HashSet<String>,
}

impl LeftOut {
    pub(super) fn add_column(&mut self, name: String) {
        if self.seen.insert(name.clone()) {
            self.columns.push(name);
        }
    }

    /// "left out 2 columns (`a`, `b`) and cut 1 cell"
    pub(super) fn describe(&self) -> Option<String> {
        const MOST_LISTED: usize = 20;

        let names: Vec<_> = self.columns.iter().take(MOST_LISTED).map(|name| quoted(name)).collect();
        let more = if self.columns.len() > MOST_LISTED { " and more" } else { "" };
        let columns = format!("left out {} ({}{more})", counted(self.columns.len() as u64, "column"), names.join(", "));
        let cells = format!("cut {}", counted(self.cut_cells, "cell"));
        match (self.columns.len(), self.cut_cells) {
            (0, 0) => None,
            (0, _) => Some(cells),
            (_, 0) => Some(columns),
            _ => Some(format!("{columns} and {cells}")),
        }
    }
}
