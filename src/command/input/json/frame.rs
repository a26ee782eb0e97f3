//! Finding where each JSON record ends, without parsing it.
//!
//! serde_json stops at the first fault, and cannot say where the record ends, so it could not go on to the next.

use crate::FieldPath;

use super::syntax::{broken, skip_space, value_len, whole_value};
use super::wrapper;
use crate::command::failure::Result;
use crate::command::input::window::{Window, line_len};

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// One record a line. A bad line does not affect the next.
    Lines,
    /// In a line that was too long.
    LongLine,
    /// Indented records, one after another.
    Stream,
    Array(Expect),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Expect {
    Opening,
    FirstRecord,
    Record,
    Comma,
    Nothing,
}

pub enum Frame {
    /// The next so many bytes.
    Record(usize),
    TooLong,
    End,
}

impl Framing {
    pub const ARRAY: Self = Self::Array(Expect::Opening);

    pub fn guess(sample: &[u8]) -> Self {
        let sample = sample.trim_ascii_start();
        let first_line = line_len(sample, true).unwrap_or(0);
        let goes_on = value_len(&sample[..first_line]).is_none() && !sample[first_line..].starts_with(b"{");
        match sample.first() {
            Some(b'[') => Self::ARRAY,
            Some(b'{') if goes_on && value_len(sample).is_some() => Self::Stream,
            Some(b'{') if sample[..first_line].trim_ascii() == b"{" => Self::Stream,
            _ => Self::Lines,
        }
    }

    /// Moves `window` to the next record. An error means that where records end can no longer be told.
    ///
    /// With a `path`, the file is one or more objects that each hold an array there.
    pub fn next(&mut self, window: &mut Window, path: Option<&FieldPath>) -> Result<Frame> {
        if *self == Self::LongLine {
            window.skip_line()?;
            *self = Self::Lines;
        }
        loop {
            let next = skip_space(window)?;
            let broken = |problem: &str| broken(window, problem);
            let expect = match (*self, next) {
                (Self::Lines | Self::LongLine | Self::Stream | Self::Array(Expect::Nothing), None) => {
                    return Ok(Frame::End);
                }
                (Self::Lines | Self::LongLine, _) => {
                    return Ok(window.line_len()?.map(Frame::Record).unwrap_or_else(|| {
                        *self = Self::LongLine;
                        Frame::TooLong
                    }));
                }
                (Self::Stream, _) => return whole_value(window).map(Frame::Record),
                (Self::Array(_), None) => return broken("the array is not closed; the file may be cut"),
                (Self::Array(Expect::Opening | Expect::Nothing), _) if let Some(path) = path => {
                    wrapper::enter(window, path)?;
                    Expect::FirstRecord
                }
                (Self::Array(Expect::Opening), _) => Expect::FirstRecord,
                (Self::Array(Expect::FirstRecord | Expect::Comma), Some(b']')) => Expect::Nothing,
                (Self::Array(Expect::Comma), Some(b',')) => Expect::Record,
                (Self::Array(Expect::Comma), _) => return broken("a comma is missing between two records"),
                (Self::Array(Expect::Nothing), _) => return broken("text follows the end of the array"),
                (Self::Array(_), Some(b',' | b']')) => return broken("a comma has no record after it"),
                (Self::Array(_), _) => {
                    *self = Self::Array(Expect::Comma);
                    return whole_value(window).map(Frame::Record);
                }
            };
            *self = Self::Array(expect);
            window.take(1, 0);
            if let (Expect::Nothing, Some(path)) = (expect, path) {
                wrapper::leave(window, path)?;
            }
        }
    }
}
