//! What the cells of one column have been so far.

use datafusion::arrow::datatypes::{DataType, Field};

use super::cells::Kind;

pub(super) struct Column {
    pub name: String,
    /// Those that hold every cell.
    kinds: Vec<Kind>,
    cells: u64,
    numbers: u64,
    /// The line and the start of the first cell that is no plain number.
    first_other: Option<(u64, String)>,
}

impl Column {
    pub fn new(name: String) -> Self {
        Self { name, kinds: Kind::ALL.into(), cells: 0, numbers: 0, first_other: None }
    }

    /// `cell` is not NULL.
    pub fn add(&mut self, cell: &str, line: u64) {
        self.kinds.retain(|kind| kind.holds(cell));
        self.cells += 1;
        self.numbers += u64::from(self.kinds.contains(&Kind::Float) || Kind::Float.holds(cell.trim()));
        if self.first_other.is_none() && !self.kinds.contains(&Kind::Float) {
            self.first_other = Some((line, cell.chars().take(40).collect()));
        }
    }

    fn kind(&self) -> Option<Kind> {
        self.kinds.first().copied().filter(|_| self.cells > 0)
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, self.kind().map_or(DataType::Utf8View, Kind::data_type), true)
    }

    /// `None` for text, which any name is like.
    pub fn name_is_like_its_values(&self) -> Option<bool> {
        Some(self.kind()?.holds(&self.name))
    }

    /// What made a column of mostly numbers text.
    pub fn spoiling_cell(&self) -> Option<&(u64, String)> {
        self.first_other.as_ref().filter(|_| self.kind().is_none() && 2 * self.numbers > self.cells)
    }
}
