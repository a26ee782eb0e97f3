//! Files as people save them, read as documents in bounded memory.
//!
//! A problem that spoils one row travels with that row, so that the caller can stop or skip. A problem after which the
//! rest of a file cannot be trusted is an error.
//!
//! ```text
//! source   flights.csv.gz  ->  UTF-8 text, decompressed and decoded
//! window   a bounded view of that, which knows its line
//! csv      UA,1545,NA      ->  a row: {carrier: "UA", flight: 1545, delay: null}, its ID and its line     (or json)
//! ```

pub mod args;
pub mod csv;
mod json;
mod source;
mod unzstd;
mod window;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use self::args::{Format, can_delimit};
pub use self::args::{InputArgs, OnEmptyFile, ShortRows};
use self::csv::{CsvReader, CsvRows};
pub use self::json::JsonReader;
use self::window::Window;
use crate::command::failure::{Failure, Result};
use crate::command::names::FieldNames;
use crate::command::output::quoted;
use crate::command::types::Type;
use crate::{Document, FieldPath};

/// Where files were joined end to end, one may start any line.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What the readers of one load share.
pub struct Context {
    pub args: InputArgs,
    /// The most that one row may take.
    pub limit_bytes: usize,
    /// Whether rows carry their text, for the rejects file.
    pub keeps_text: bool,
    /// The fields of the collection and of the files so far.
    pub known: FieldNames,
    /// The types of the collection's columns, by path.
    pub types: BTreeMap<String, Type>,
    /// Starts with the ID fields that the collection remembers. The first file adds what the flags say.
    pub declared: Declared,
    /// Warnings that are still to be shown.
    pub notes: Vec<String>,
}

/// The fields that flags mention.
#[derive(Clone, Default)]
pub struct Declared {
    pub id: Vec<FieldPath>,
    pub indexes: Vec<Vec<FieldPath>>,
    pub unique: Vec<Vec<FieldPath>>,
    pub types: Vec<(FieldPath, Type)>,
    /// Those that the start of the first file lacked. Some row must turn out to have each.
    pub unseen: Vec<FieldPath>,
    resolved: bool,
}

impl Declared {
    pub fn with_id(id: Vec<FieldPath>) -> Self {
        Self { id, ..Self::default() }
    }
}

/// What to do when a flag mentions a field that has not been met.
#[derive(Clone, Copy, PartialEq)]
enum Unknown {
    Refuse,
    Defer,
}

/// A file that is not blank, at its first row.
pub enum Opened {
    Csv(CsvRows),
    Json(JsonReader),
}

impl Opened {
    /// `name` hints at the format. `None` if the file is blank.
    pub fn open(file: Box<dyn Read>, name: &Path, context: &mut Context) -> Result<Option<Self>> {
        let (stream, decoded) = source::open(file, context).map_err(Failure::new)?;
        let window = Window::new(stream, decoded, context.limit_bytes)?;
        if window.ended() && window.bytes().trim_ascii().is_empty() && context.args.exact_width.is_none() {
            return Ok(None);
        }
        Ok(match context.args.format.unwrap_or_else(|| Format::guess(name, window.bytes())) {
            Format::Json | Format::Jsonl => Some(Self::Json(JsonReader::open(window, context)?)),
            format => CsvRows::open(window, (format == Format::Tsv).then_some(b'\t'), context)?.map(Self::Csv),
        })
    }

    /// The columns of a CSV file take their types from its start.
    pub fn into_documents(self, context: &mut Context) -> Result<Box<dyn RowReader>> {
        Ok(match self {
            Self::Csv(rows) => Box::new(CsvReader::new(rows, context)?),
            Self::Json(reader) => Box::new(reader),
        })
    }
}

impl Context {
    /// For files that go into no collection.
    pub fn new(args: InputArgs, limit_bytes: usize) -> Self {
        let (known, types, declared, notes) = Default::default();
        Self { args, limit_bytes, keeps_text: false, known, types, declared, notes }
    }

    /// Settles what the flags mean, if no file had fields.
    pub fn finish(&mut self) -> Result<()> {
        self.meet(std::iter::empty(), Unknown::Defer)
    }

    /// `--memory`, of which a row may take a quarter.
    fn memory_bytes(&self) -> u64 {
        4 * self.limit_bytes as u64
    }

    /// Learns a file's fields. The first file's settle what the flags mean.
    fn meet(&mut self, fields: impl Iterator<Item = FieldPath>, unknown: Unknown) -> Result<()> {
        self.known = self.known.iter().cloned().chain(fields).collect();
        let Self { args, known, declared, .. } = self;
        if std::mem::replace(&mut declared.resolved, true) {
            return Ok(());
        }
        let mut field = |word: &str| match known.resolve(word) {
            Err(_) if unknown == Unknown::Defer => {
                let path = FieldPath::parse(word.trim())?;
                declared.unseen.push(path.clone());
                Ok(path)
            }
            resolved => resolved,
        };
        declared.types = args.types.iter().map(|(word, kind)| Ok((field(word)?, *kind))).collect::<Result<_>>()?;
        let mut fields = |list: &String| known.split(list).into_iter().map(&mut field).collect::<Result<Vec<_>>>();
        declared.indexes = args.index.iter().map(&mut fields).collect::<Result<_>>()?;
        declared.unique = args.unique.iter().map(&mut fields).collect::<Result<_>>()?;
        if let Some(list) = &args.id {
            declared.id = fields(list)?;
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Row {
    pub line: u64,
    /// Empty if rows are numbered.
    pub id: String,
    pub document: Document,
    /// Why the row is bad. Its ID and document then mean nothing.
    pub problem: Option<String>,
    /// As in the file, if the context keeps it, and at most up to the size limit.
    pub text: Vec<u8>,
    /// Roughly the memory that the row takes.
    pub weight: usize,
}

impl Row {
    const BYTES_A_VALUE: usize = 48;

    fn start(&mut self, line: u64, text: &[u8], context: &Context) {
        (self.line, self.weight) = (line, text.len());
        self.id.clear();
        if context.keeps_text {
            text.clone_into(&mut self.text);
        }
    }

    /// Appends one part of the ID. Where there are several, a backslash goes before each slash and backslash in them.
    #[inline]
    fn push_id(&mut self, part: usize, text: Option<&str>, context: &Context) -> Result<(), String> {
        let Some(text) = text.filter(|text| !text.trim_ascii().is_empty() && !context.args.is_null(text)) else {
            let field = &context.declared.id[part];
            return Err(match context.known.resolve(field.as_str()) {
                Ok(_) => format!("the ID is missing: {} has no text or number", quoted(field.as_str())),
                Err(unknown) => format!("the ID is missing: {unknown}"),
            });
        };
        if part > 0 {
            self.id.push('/');
        }
        if context.declared.id.len() > 1 && text.bytes().any(|byte| matches!(byte, b'/' | b'\\')) {
            self.id.push_str(&text.replace('\\', "\\\\").replace('/', "\\/"));
        } else {
            self.id.push_str(text);
        }
        Ok(())
    }
}

pub trait RowReader {
    /// Overwrites `row`, which is new or holds an earlier row of this file. False at the end of the file.
    fn read(&mut self, row: &mut Row, context: &mut Context) -> Result<bool>;

    /// Leaves in `context` what later files and loads should know.
    fn finish(&self, _context: &mut Context) {}
}

fn too_long(window: &Window) -> String {
    format!("the row is past the size limit of {} bytes, a quarter of --memory", window.limit_bytes())
}

fn unreadable(line: u64, error: &std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::QuotaExceeded => error.to_string(),
        _ => format!("line {line}: the file is cut short or unreadable: {error}"),
    }
}
