//! The primitives that every byte format is made of: varints, and a reader that cannot run past its input.

use crate::error::{Error, Result};

/// Appends `value` seven bits at a time, lowest first, with the top bit set on all but the last byte.
#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends a varint length and then `bytes`.
#[inline]
pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Reads untrusted bytes from the front. Every failure is a corruption error that names `what` was being read.
#[derive(Clone, Debug)]
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    what: &'static str,
}

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8], what: &'static str) -> Self {
        Self { rest: bytes, what }
    }

    /// A corruption error; `problem` continues the sentence: "has unknown flags".
    #[cold]
    pub(crate) fn damaged(&self, problem: &str) -> Error {
        Error::corrupt(format_args!("{} {problem}", self.what))
    }

    #[inline]
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(len).ok_or_else(|| self.damaged("is cut short"))?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(|| self.damaged("is cut short"))?;
        self.rest = rest;
        Ok(*taken)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    /// A byte in which only the bits of `known` may be set.
    #[inline]
    pub(crate) fn flags(&mut self, known: u8) -> Result<u8> {
        let flags = self.byte()?;
        if flags & !known == 0 { Ok(flags) } else { Err(self.damaged("has unknown flags")) }
    }

    /// The one of `choices` whose position the next byte is.
    pub(crate) fn choice<T: Copy>(&mut self, choices: &[T]) -> Result<T> {
        let position = usize::from(self.byte()?);
        choices.get(position).copied().ok_or_else(|| self.damaged("has an unknown kind"))
    }

    /// A varint that must fit `T`.
    #[inline(always)]
    pub(crate) fn varint<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let (mut value, mut shift) = (0, 0);
        loop {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            match T::try_from(value) {
                Ok(value) if byte < 0x80 && (shift < 63 || byte < 2) => return Ok(value),
                Ok(_) if shift < 63 => shift += 7,
                _ => return Err(self.damaged("has a number out of range")),
            }
        }
    }

    /// What [`put_bytes`] wrote.
    #[inline]
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.varint()?;
        self.take(len)
    }

    /// What [`put_bytes`] wrote, as UTF-8.
    #[inline]
    pub(crate) fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| self.damaged("has invalid UTF-8"))
    }

    /// Refuses trailing bytes.
    #[inline]
    pub(crate) fn finish(self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(self.damaged("has trailing bytes")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_round_trip_and_refuse_overflow() {
        for value in [0, 127, 128, 300, u64::from(u32::MAX), u64::MAX] {
            let mut bytes = Vec::new();
            put_varint(&mut bytes, value);
            assert_eq!(Reader::new(&bytes, "a number").varint::<u64>().unwrap(), value);
            assert!(Reader::new(&bytes[..bytes.len() - 1], "a number").varint::<u64>().is_err());
        }
        assert!(Reader::new(&[0xac, 0x02], "a number").varint::<u8>().is_err());
        let past_u64 = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x02];
        assert!(Reader::new(&past_u64, "a number").varint::<u64>().is_err());
    }
}
