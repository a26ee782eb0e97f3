//! Printing a query's rows as they come.
//!
//! A row of 7, the text `=1+1` and NULL is `{"a":7,"b":"=1+1","c":null}` in JSON Lines, and `7,'=1+1,` in CSV, where
//! the apostrophe keeps a spreadsheet from running the text.

mod printer;
mod table;

pub use printer::Printer;
