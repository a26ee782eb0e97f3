//! JSON Lines, a JSON array or a stream of objects, as documents.
//!
//! A record's end is found first, and then it is parsed. So one bad record spoils no other. With `--records data`:
//!
//! ```text
//! {"count": 2, "data": [ {"a": 1}, {"a": oops} ]}
//! `------ wrapper -----' `frame-'  `--frame--'       parse makes a document of the first, and a bad row of the second
//! ```

mod frame;
mod parse;
mod syntax;
mod wrapper;

use std::collections::HashSet;

use crate::{Document, FieldPath, Fields};

use self::frame::{Frame, Framing};
use super::window::{Window, line_ends};
use super::{Context, Row, RowReader, Unknown, too_long};
use crate::command::failure::Result;

/// How much of a file is searched for the fields that flags mention loosely.
const NAME_SAMPLE_BYTES: usize = 128 << 10;

pub struct JsonReader {
    window: Window,
    framing: Framing,
    records: u64,
    warned: HashSet<String>,
}

impl JsonReader {
    pub(super) fn open(window: Window, context: &mut Context) -> Result<Self> {
        let path = context.args.records.as_ref();
        let framing = if path.is_some() { Framing::ARRAY } else { Framing::guess(window.bytes()) };
        if framing != Framing::ARRAY {
            context.notes.extend(wrapper::why_records(&window));
        }
        let fields = sample_fields(window.head(NAME_SAMPLE_BYTES), framing, path);
        context.meet(fields.paths().filter_map(|path| path.parse().ok()), Unknown::Defer)?;
        Ok(Self { window, framing, records: 0, warned: HashSet::new() })
    }
}

/// Bad records are passed over here, and reported when they are read again.
fn sample_fields(mut sample: Window, mut framing: Framing, path: Option<&FieldPath>) -> Fields {
    let mut fields = Fields::new();
    while let Ok(Frame::Record(len)) = framing.next(&mut sample, path) {
        if let Ok(document) = serde_json::from_slice::<Document>(sample.take(len, 0)) {
            let _ = fields.encode(&document, &mut Vec::new());
        }
    }
    fields
}

impl RowReader for JsonReader {
    fn read(&mut self, row: &mut Row, context: &mut Context) -> Result<bool> {
        match self.framing.next(&mut self.window, context.args.records.as_ref())? {
            Frame::End => return Ok(false),
            Frame::TooLong => {
                row.start(self.window.line, self.window.bytes(), context);
                row.problem = Some(too_long(&self.window));
            }
            Frame::Record(len) => {
                let record = &self.window.bytes()[..len];
                row.start(self.window.line, record, context);
                row.problem = self
                    .window
                    .decoded
                    .text(record)
                    .and_then(|text| parse::parse(text, row, &mut self.warned, context))
                    .err();
                self.window.take(len, line_ends(record));
                self.records += 1;
                // An array is often all on one line.
                if let (Framing::Array(_), Some(problem)) = (self.framing, &mut row.problem) {
                    problem.insert_str(0, &format!("record {}: ", self.records));
                }
            }
        }
        Ok(true)
    }
}
