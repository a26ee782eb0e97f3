//! The flags that say how to read a file and what its fields are for.

use std::path::Path;

use crate::FieldPath;
use clap::ValueEnum;
use encoding_rs::Encoding;

use crate::command::types::{Notation, Type};

#[derive(Clone, Default, clap::Args)]
pub struct InputArgs {
    /// The fields whose text, joined with /, is a document's ID [default: as before, or else rows are numbered]
    #[arg(long, value_name = "FIELDS")]
    pub id: Option<String>,
    /// Index these fields together; repeat for more indexes
    #[arg(long, value_name = "FIELDS")]
    pub index: Vec<String>,
    /// Like --index, and refuse two documents with the same values
    #[arg(long, value_name = "FIELDS")]
    pub unique: Vec<String>,

    /// Text that stands for no value, such as NA; may be repeated [default: as before]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Input")]
    pub null: Vec<String>,
    /// Read a field as text, integer, float or bool; may be repeated
    #[arg(long = "type", value_name = "FIELD=TYPE", value_parser = field_type, help_heading = "Input")]
    pub types: Vec<(String, Type)>,
    /// The format of the files [default: by name and content]
    #[arg(long, ignore_case = true, help_heading = "Input")]
    pub format: Option<Format>,
    /// In JSON, the array that holds the rows, such as features or result.items
    #[arg(long, value_name = "PATH", help_heading = "Input")]
    pub records: Option<FieldPath>,
    /// The character between cells, or `tab` [default: found among , ; | and tab]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = "Input")]
    pub delimiter: Option<u8>,
    /// The encoding, such as windows-1252 [default: UTF-8 or UTF-16]
    #[arg(long, value_parser = encoding, help_heading = "Input")]
    pub encoding: Option<&'static Encoding>,
    /// The decimal mark; the other one then groups thousands [default: found for each column]
    #[arg(long, value_name = "MARK", help_heading = "Input")]
    pub decimal: Option<Notation>,
    /// Quotes are ordinary characters, as in many TSV files
    #[arg(long, help_heading = "Input")]
    pub no_quotes: bool,
    /// In CSV, pass over the lines that start with this character
    #[arg(long, value_name = "CHAR", value_parser = mark, help_heading = "Input")]
    pub comment: Option<u8>,
    /// In CSV, the character that makes a quote or a delimiter after it ordinary text
    #[arg(long, value_name = "CHAR", value_parser = mark, help_heading = "Input")]
    pub escape: Option<u8>,
    /// The first row is data; columns are named column_1, column_2, ...
    #[arg(long, help_heading = "Input")]
    pub no_header: bool,
    /// The line that names the columns [default: the first below any title]
    #[arg(long, value_name = "LINE", conflicts_with = "no_header", value_parser = clap::value_parser!(u64).range(1..), help_heading = "Input")]
    pub header_line: Option<u64>,
    #[arg(skip)]
    pub on_empty_file: OnEmptyFile,

    // Only SQL has options for the rest.
    /// In place of `"`.
    #[arg(skip)]
    pub quote: Option<u8>,
    #[arg(skip)]
    pub short_rows: ShortRows,
    /// How many cells a row has, where that is known beforehand. The file is then read as PostgreSQL's `COPY` does:
    /// nothing is guessed, and a row of empty cells is a row of nulls.
    #[arg(skip)]
    pub exact_width: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ShortRows {
    #[default]
    AreBad,
    EndInNulls,
}

/// For a file without even a header, which is what a failed export leaves.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum OnEmptyFile {
    #[default]
    Warn,
    Stop,
}

impl InputArgs {
    #[inline]
    pub fn is_null(&self, text: &str) -> bool {
        // Comparing first bytes spares most cells a call to memcmp.
        self.null.iter().any(|null| null.as_bytes().first() == text.as_bytes().first() && null == text)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Csv,
    #[value(alias = "tab")]
    Tsv,
    #[value(alias = "ndjson")]
    Jsonl,
    Json,
}

impl Format {
    /// By the file's extension, or else by its first bytes.
    pub fn guess(path: &Path, sample: &[u8]) -> Self {
        let name = path.to_string_lossy().to_lowercase();
        let extension = name.rsplit('.').find(|part| !["gz", "zst", "zstd"].contains(part));
        let by_name =
            extension.filter(|_| name.contains('.')).and_then(|extension| Self::from_str(extension, true).ok());
        let mut marks = sample.iter().filter(|byte| !byte.is_ascii_whitespace());
        match (marks.next(), marks.next()) {
            (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']')) => Self::Json,
            _ => by_name.unwrap_or(Self::Csv),
        }
    }
}

pub fn can_delimit(byte: u8) -> bool {
    byte.is_ascii() && !b"\"\r\n".contains(&byte)
}

pub fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if can_delimit(byte) => Ok(byte),
        _ => Err("expected `tab` or one ASCII character other than a quote or a line end"),
    }
}

pub fn mark(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        &[byte] if byte.is_ascii_graphic() && can_delimit(byte) => Ok(byte),
        _ => Err("expected one ASCII character other than a quote or a space"),
    }
}

pub fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    [label.to_owned(), label.replace(['-', '_'], "")]
        .iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or("expected a name such as utf-8, utf-16le, windows-1252, macintosh or shift_jis")
}

pub fn field_type(text: &str) -> Result<(String, Type), &'static str> {
    text.rsplit_once('=')
        .and_then(|(field, kind)| Some((field.to_owned(), Type::from_str(kind.trim(), true).ok()?)))
        .ok_or("expected FIELD=TYPE, where TYPE is text, integer, float or bool")
}
