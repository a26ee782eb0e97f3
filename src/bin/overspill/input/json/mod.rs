//! JSON Lines, a JSON array or a stream of objects, as documents.

mod frame;
mod parse;

use std::collections::HashSet;
use std::io::Cursor;

use overspill::{Document, Fields};

use self::frame::{Frame, Framing};
use super::window::{Window, line_ends};
use super::{Context, Row, RowReader, Unknown, too_long, utf8};
use crate::failure::Result;

/// How much of a file is searched for the fields that flags mention loosely.
const NAME_SAMPLE_BYTES: usize = 128 << 10;

pub struct JsonReader {
    window: Window,
    framing: Framing,
    records: u64,
    warned: HashSet<String>,
}

impl JsonReader {
    pub fn open(window: Window, context: &mut Context) -> Result<Self> {
        let framing = Framing::guess(window.bytes());
        context.meet(sample_fields(&window, framing)?.paths().filter_map(|path| path.parse().ok()), Unknown::Defer)?;
        Ok(Self { window, framing, records: 0, warned: HashSet::new() })
    }
}

/// Bad records are passed over here, and reported when they are read again.
fn sample_fields(window: &Window, mut framing: Framing) -> Result<Fields> {
    let head = window.bytes()[..window.bytes().len().min(NAME_SAMPLE_BYTES)].to_vec();
    let mut sample = Window::new(Box::new(Cursor::new(head)), window.limit_bytes())?;
    let mut fields = Fields::new();
    while let Ok(Frame::Record(len)) = framing.next(&mut sample) {
        if let Ok(document) = serde_json::from_slice::<Document>(sample.take(len, 0)) {
            let _ = fields.encode(&document, &mut Vec::new());
        }
    }
    Ok(fields)
}

impl RowReader for JsonReader {
    fn read(&mut self, row: &mut Row, context: &mut Context) -> Result<bool> {
        match self.framing.next(&mut self.window)? {
            Frame::End => return Ok(false),
            Frame::TooLong => {
                row.start(self.window.line, self.window.bytes(), context);
                row.problem = Some(too_long(&self.window));
            }
            Frame::Record(len) => {
                let (record, room_bytes) = (&self.window.bytes()[..len], 4 * self.window.limit_bytes());
                row.start(self.window.line, record, context);
                row.problem =
                    utf8(record).and_then(|text| parse::parse(text, row, room_bytes, &mut self.warned, context)).err();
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
