//! Finding where each JSON record ends, without parsing it.

use memchr::memchr2;

use crate::failure::{Failure, Result};
use crate::input::too_long;
use crate::input::window::{Window, line_ends, line_len};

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
    pub fn guess(sample: &[u8]) -> Self {
        let sample = sample.trim_ascii_start();
        let first_line = line_len(sample, true).unwrap_or(0);
        let goes_on = value_len(&sample[..first_line]).is_none() && !sample[first_line..].starts_with(b"{");
        match sample.first() {
            Some(b'[') => Self::Array(Expect::Opening),
            Some(b'{') if goes_on && value_len(sample).is_some() => Self::Stream,
            Some(b'{') if sample[..first_line].trim_ascii() == b"{" => Self::Stream,
            _ => Self::Lines,
        }
    }

    /// Moves `window` to the next record. An error means that where records end can no longer be told.
    pub fn next(&mut self, window: &mut Window) -> Result<Frame> {
        if *self == Self::LongLine {
            window.skip_line()?;
            *self = Self::Lines;
        }
        loop {
            let next = skip_space(window)?;
            let broken = |problem: &str| Err(Failure::new(format_args!("line {}: {problem}", window.line)));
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
                (Self::Stream, _) => return whole_value(window),
                (Self::Array(_), None) => return broken("the array is not closed; the file may be cut"),
                (Self::Array(Expect::Opening), _) => Expect::FirstRecord,
                (Self::Array(Expect::FirstRecord | Expect::Comma), Some(b']')) => Expect::Nothing,
                (Self::Array(Expect::Comma), Some(b',')) => Expect::Record,
                (Self::Array(Expect::Comma), _) => return broken("a comma is missing between two records"),
                (Self::Array(Expect::Nothing), _) => return broken("text follows the end of the array"),
                (Self::Array(_), Some(b',' | b']')) => return broken("a comma has no record after it"),
                (Self::Array(_), _) => {
                    *self = Self::Array(Expect::Comma);
                    return whole_value(window);
                }
            };
            *self = Self::Array(expect);
            window.take(1, 0);
        }
    }
}

/// Passes white space, and returns the byte after it.
fn skip_space(window: &mut Window) -> Result<Option<u8>> {
    loop {
        let bytes = window.bytes();
        let next = bytes.trim_ascii_start().first().copied();
        let settled = next.is_some() || window.ended();
        // A final CR waits for the LF that may follow it.
        let len = bytes.len() - bytes.trim_ascii_start().len() - usize::from(!settled && bytes.ends_with(b"\r"));
        window.take(len, line_ends(&bytes[..len]));
        if settled {
            return Ok(next);
        }
        window.widen()?;
    }
}

fn whole_value(window: &mut Window) -> Result<Frame> {
    let problem = loop {
        match value_len(window.bytes()) {
            Some(len) => return Ok(Frame::Record(len)),
            None if window.ended() => break "a quote or a bracket is not closed; the file may be cut".to_owned(),
            None if !window.widen()? => break too_long(window),
            None => {}
        }
    };
    Err(Failure::new(format_args!("line {}: {problem}", window.line)))
}

/// The length of the value at the start of `bytes`, if it ends in them.
fn value_len(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match *bytes.get(at)? {
            b'"' => at += string_len(&bytes[at..])? - 1,
            b'{' | b'[' => depth += 1,
            b',' | b']' | b'}' | b'\n' | b'\r' if depth == 0 => return Some(at.max(1)),
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

/// The length, with both quotes, of the string at the start of `bytes`, if it ends in them.
pub fn string_len(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}
