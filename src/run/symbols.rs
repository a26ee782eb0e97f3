//! Packed values: each byte of one stands for up to eight, by a table of its run. The method is FSST.
//!
//! ```text
//! symbols = (bytes:8)*                  one frame, of up to 255. Zeros at the end of one are padding, but for its first
//! packed  = (code:u8 | 255 byte:u8)*    a symbol's number, or a byte as it is
//! ```
//!
//! With the symbols `order/` and `10`, the value `order/107` is packed as `0 1 255 '7'`. Unlike a compressed block, a
//! packed value is read without its neighbours, in a few dozen nanoseconds.

use std::cell::RefCell;

use crate::error::{Error, Result};

const ESCAPE: u8 = u8::MAX;
const SYMBOL_BYTES: usize = size_of::<u64>();

pub(super) type Symbol = [u8; SYMBOL_BYTES];

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Symbols {
    /// Any byte can index these two. A code that the table lacks has no length.
    bytes: [Symbol; 256],
    lens: [u8; 256],
    count: usize,
}

/// Enough for a scan of as many layers.
const SPARE_TABLES: usize = 8;

thread_local! {
    /// The last tables for which the budget had no room, by their runs' IDs. Each value would otherwise load its own.
    static SPARE: RefCell<Vec<(u64, Box<Symbols>)>> = const { RefCell::new(Vec::new()) };
}

impl Symbols {
    pub(super) fn take_spare(run: u64) -> Option<Box<Self>> {
        let take = |spare: &mut Vec<(u64, _)>| spare.iter().position(|(id, _)| *id == run).map(|at| spare.remove(at).1);
        SPARE.try_with(|spare| take(&mut spare.borrow_mut())).ok()?
    }

    pub(super) fn keep_as_spare(self: Box<Self>, run: u64) {
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            spare.truncate(SPARE_TABLES - 1);
            spare.insert(0, (run, self));
        });
    }

    /// From a table as it is stored.
    pub(super) fn new(stored: &[u8]) -> Self {
        let mut symbols = Self { bytes: [[0; SYMBOL_BYTES]; 256], lens: [0; 256], count: 0 };
        for (code, &symbol) in stored.as_chunks().0.iter().take(ESCAPE.into()).enumerate() {
            let len = (u64::from_le_bytes(symbol) | 1).ilog2() as u8 / 8 + 1;
            (symbols.bytes[code], symbols.lens[code], symbols.count) = (symbol, len, code + 1);
        }
        symbols
    }

    pub(super) fn all(&self) -> &[Symbol] {
        &self.bytes[..self.count]
    }

    pub(super) fn lens(&self) -> &[u8] {
        &self.lens[..self.count]
    }

    /// Appends the value. The library's own decoder would panic on damaged codes.
    #[inline]
    pub(super) fn unpack(&self, mut packed: &[u8], out: &mut Vec<u8>) -> Result<()> {
        /// Their bytes can be counted in a `u8`, and so need no bounds check.
        const AT_A_TIME: usize = 31;
        // Whole words are stored, and the next overwrites what one had too much.
        let mut unpacked = [0; 256 + SYMBOL_BYTES];
        let mut is_sound = true;
        while !packed.is_empty() {
            let codes = &packed[..packed.len().min(AT_A_TIME)];
            let (mut end, mut count) = (0_u8, 0);
            for &code in codes.iter().take_while(|&&code| code != ESCAPE) {
                let len = self.lens[usize::from(code)];
                unpacked[end.into()..][..SYMBOL_BYTES].copy_from_slice(&self.bytes[usize::from(code)]);
                (end, count, is_sound) = (end + len, count + 1, is_sound & (len > 0));
            }
            out.extend_from_slice(&unpacked[..end.into()]);
            packed = &packed[count..];
            while let [ESCAPE, rest @ ..] = packed {
                out.push(*rest.first().ok_or_else(malformed)?);
                packed = &rest[1..];
            }
        }
        if is_sound { Ok(()) } else { Err(malformed()) }
    }
}

#[cold]
fn malformed() -> Error {
    Error::corrupt("a packed value is malformed")
}
