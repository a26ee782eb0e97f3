//! Passing over white space, strings and whole values, without parsing them.

use std::fmt::Display;

use memchr::memchr2;

use crate::command::failure::{Failure, Result};
use crate::command::input::window::{Window, line_ends};
use crate::command::input::{BYTE_ORDER_MARK, too_long};

pub fn broken<T>(window: &Window, problem: impl Display) -> Result<T> {
    Err(Failure::new(format_args!("line {}: {problem}", window.line)))
}

/// Passes white space and byte-order marks, and returns the byte after them.
pub fn skip_space(window: &mut Window) -> Result<Option<u8>> {
    loop {
        let (bytes, rest) = (window.bytes(), window.bytes().trim_ascii_start());
        let (next, is_mark) = (rest.first().copied(), rest.starts_with(BYTE_ORDER_MARK));
        let settled = rest.len() >= BYTE_ORDER_MARK.len() || window.ended();
        // A final CR waits for the LF that may follow it.
        let len = bytes.len() - rest.len() - usize::from(!settled && next.is_none() && bytes.ends_with(b"\r"));
        window.take(len, line_ends(&bytes[..len]));
        if is_mark {
            window.take(BYTE_ORDER_MARK.len(), 0);
        } else if settled {
            return Ok(next);
        } else {
            window.widen()?;
        }
    }
}

/// Brings the next value into view, and returns its length.
pub fn whole_value(window: &mut Window) -> Result<usize> {
    loop {
        match value_len(window.bytes()) {
            Some(len) => return Ok(len),
            None if window.ended() => return broken(window, "a quote or a bracket is not closed; the file may be cut"),
            None if !window.widen()? => return broken(window, too_long(window)),
            None => {}
        }
    }
}

/// The length of the value at the start of `bytes`, if it ends in them.
pub fn value_len(bytes: &[u8]) -> Option<usize> {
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
