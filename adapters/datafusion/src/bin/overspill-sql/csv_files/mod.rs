//! CSV files in SQL. DataFusion reads and writes them, and the command keeps text from changing on the way.
//!
//! Take a column `zip` with `10001` in its first thousand rows and `00501` after them. DataFusion would choose its type
//! from the first rows, and read 501. Here one pass over the whole file chooses a type that loses nothing, which is
//! text. On the way out, COPY guards against formulas as `--format csv` does.

mod cells;
mod column;
mod format;
mod sink;
mod survey;

pub use format::CsvFiles;
