//! Checks reads without slowing them.
//!
//! Comparing each value with its slice of the pool would add a cache miss to reads that take 100 ns. So every byte read
//! goes into a sum, and after the clock stops the sum is compared with that of the records that were written.

use anyhow::{Result, ensure};

use crate::data::mix;

/// Opens the message of every failed check, which tells it from a store's own error.
pub const WRONG_ANSWER: &str = "wrong answer";

/// A count and a checksum of records, whatever their order.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    records: u64,
    checksum: u64,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        self.records += 1;
        self.checksum = self.checksum.wrapping_add(mix(fold(mix(fold(0, key)), value)));
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    pub fn check<K: AsRef<[u8]>, V: AsRef<[u8]>>(&self, right: impl Iterator<Item = (K, V)>) -> Result<()> {
        let mut expected = Self::default();
        right.for_each(|(key, value)| expected.add(key.as_ref(), value.as_ref()));
        self.check_against(&expected)
    }

    pub fn check_against(&self, expected: &Self) -> Result<()> {
        ensure!(self == expected, "{WRONG_ANSWER}: read {self:?}, expected {expected:?}");
        Ok(())
    }
}

#[inline]
fn fold(seed: u64, bytes: &[u8]) -> u64 {
    let step = |sum: u64, word: u64| sum.rotate_left(7).wrapping_add(word);
    let (words, tail) = bytes.as_chunks();
    let sum = words.iter().map(|word| u64::from_le_bytes(*word)).fold(seed ^ bytes.len() as u64, step);
    tail.iter().map(|&byte| u64::from(byte)).fold(sum, step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changed_byte_or_missing_record_fails_the_check() {
        let records = [(vec![1; 17], vec![2; 100]), (vec![3; 17], vec![4; 100])];
        let mut tally = Tally::default();
        records.iter().for_each(|(key, value)| tally.add(key, value));
        assert!(tally.check(records.iter().rev().cloned()).is_ok());
        assert!(tally.check(records.iter().skip(1).cloned()).is_err());
        for place in 0..117 {
            let mut damaged = records.clone();
            let (key, value) = &mut damaged[0];
            *key.iter_mut().chain(value).nth(place).unwrap() ^= 0x80;
            assert!(tally.check(damaged.into_iter()).is_err(), "byte {place}");
        }
    }
}
