//! Zeros at the end of a fraction, which a float drops.
//!
//! Among prices such as `1.50` and `2.25` they only pad each cell to one width. Among versions such as `1.9` and `1.10`
//! they are part of a code.

use std::collections::HashMap;

/// The digits after the last point or comma. `None` if there are none but zeros, since `2`, `2.0` and `2.00` agree.
#[inline]
fn fraction(number: &str) -> Option<&str> {
    let rest = number.trim_end_matches(|c: char| c.is_ascii_digit());
    Some(&number[rest.len()..]).filter(|digits| rest.ends_with(['.', ',']) && digits.bytes().any(|digit| digit != b'0'))
}

/// Finds two cells that differ only in such zeros. It keeps every fraction, so it is for a sample.
#[derive(Clone, Default)]
pub struct Twins {
    /// From a number without its last zeros to the length that it was written with.
    lengths: HashMap<Box<str>, usize>,
    /// The line of the later one, and both as written.
    pub found: Option<(u64, [String; 2])>,
}

impl Twins {
    pub fn add(&mut self, number: &str, line: u64) {
        let number = number.trim();
        if self.found.is_none() && fraction(number).is_some() {
            let bare = number.trim_end_matches('0');
            let len = *self.lengths.entry(bare.into()).or_insert(number.len());
            self.found = (len != number.len()).then(|| (line, [format!("{bare:0<len$}"), number.to_owned()]));
        }
    }
}

/// Notices, in constant memory, a zero that is no padding because another cell has a shorter fraction.
#[derive(Default)]
pub struct Padding {
    shortest: Option<usize>,
    /// The length of the longest fraction that ends in a zero, and its cell.
    padded: (usize, String),
    noticed: bool,
}

impl Padding {
    /// Returns the cell with such a zero, once.
    #[inline]
    pub fn add(&mut self, number: &str) -> Option<&str> {
        let digits = fraction(number.trim()).filter(|_| !self.noticed)?;
        let shortest = *self.shortest.insert(self.shortest.unwrap_or(usize::MAX).min(digits.len()));
        if digits.ends_with('0') && digits.len() > self.padded.0 {
            self.padded = (digits.len(), number.to_owned());
        }
        self.noticed = self.padded.0 > shortest;
        self.noticed.then_some(&self.padded.1)
    }
}
