//! Keeping, of each key's versions, those that someone can still see.

use super::files::{RunFiles, Value};
use crate::budget::Stop;
use crate::error::Result;
use crate::records::space::{Moment, Space, SpaceKind};
use crate::run::Lifetime;

/// How much is sifted between two looks at whether to stop.
const CHECK_EVERY_BYTES: usize = 64 << 10;
const ZERO_COUNT: &[u8] = &[0; 8];

pub(in crate::records) struct Sieve<'a> {
    pub files: RunFiles,
    stop: Stop<'a>,
    /// Rising, and all before the newest.
    pins: Vec<Moment>,
    flat_key: Vec<u8>,
    is_count: bool,
    /// The youngest age that the key has no version for yet.
    next_age: u64,
    /// A deletion, or a count of zero, which is needless if it turns out to hide nothing.
    held_back: Option<Lifetime>,
    unchecked_bytes: usize,
    /// About how much has been sifted, kept or not.
    pub sifted_bytes: u64,
}

impl<'a> Sieve<'a> {
    /// Keeps what is visible at the newest moment of `files`, and at each of `pins`, which rise.
    pub(in crate::records) fn new(files: RunFiles, mut pins: Vec<Moment>, stop: Stop<'a>) -> Self {
        pins.retain(|&pin| pin < files.newest());
        debug_assert!(pins.is_sorted());
        Self {
            files,
            stop,
            pins,
            flat_key: Vec::new(),
            is_count: false,
            next_age: 0,
            held_back: None,
            unchecked_bytes: 0,
            sifted_bytes: 0,
        }
    }

    pub(in crate::records) fn begin_space(&mut self, space: Space) {
        space.to_bytes()[..].clone_into(&mut self.flat_key);
        self.is_count = space.kind() == SpaceKind::Counts;
        self.files.begin_space(space);
    }

    /// As [`RunFiles::end_full_run`], before a key of `space`.
    #[inline]
    pub(in crate::records) fn end_full_run(&mut self, space: Space) -> Result<bool> {
        self.files.end_full_run(Space::of(&self.flat_key) != space, self.stop)
    }

    /// As [`RunFiles::pause`].
    pub(in crate::records) fn pause(&mut self, other: impl FnOnce()) -> Result<()> {
        self.files.pause(other, self.stop)
    }

    /// Comes before a key's versions.
    #[inline]
    pub(in crate::records) fn begin_key(&mut self, key: &[u8]) {
        self.flat_key.truncate(Space::BYTES);
        self.flat_key.extend_from_slice(key);
        self.next_age = 0;
    }

    /// Takes the key's versions from the newest. Returns the next moment whose version it wants, if there is one.
    #[inline(always)]
    pub(in crate::records) fn add(&mut self, moment: Moment, value: Value<'_>) -> Result<Option<Moment>> {
        self.note_work(if let Value::Bytes(bytes) | Value::Packed { packed: bytes, .. } = value {
            bytes.len()
        } else {
            0
        })?;
        // A version counts from the first pin that can see it. A newer one may have taken that pin already.
        let earlier_pins = self.pins.partition_point(|&pin| pin < moment);
        let age = self.pins.get(earlier_pins).map_or(0, |pin| self.files.newest() - pin);
        if age >= self.next_age {
            let lifetime = Lifetime { from: std::mem::replace(&mut self.next_age, age + 1), to: age };
            self.write_held_back()?;
            match value {
                Value::Deleted => self.held_back = Some(lifetime),
                Value::Bytes(ZERO_COUNT) if self.is_count => self.held_back = Some(lifetime),
                Value::Large { .. } | Value::InPieces(_) => {
                    (self.stop)().and_then(|()| self.files.add(&self.flat_key, lifetime, value))?
                }
                Value::Bytes(_) | Value::Packed { .. } => self.files.add(&self.flat_key, lifetime, value)?,
            }
        }
        Ok(earlier_pins.checked_sub(1).map(|position| self.pins[position]))
    }

    /// Counts the key as work, whether or not any of it is kept.
    #[inline]
    pub(in crate::records) fn note_work(&mut self, value_bytes: usize) -> Result<()> {
        self.unchecked_bytes += self.flat_key.len() + value_bytes + 32;
        if self.unchecked_bytes < CHECK_EVERY_BYTES {
            return Ok(());
        }
        self.sifted_bytes += std::mem::take(&mut self.unchecked_bytes) as u64;
        (self.stop)()
    }

    /// Comes after a key's versions. It `is_fresh` if nothing below the layer being written has a value for it.
    #[inline]
    pub(in crate::records) fn end_key(&mut self, is_fresh: bool) -> Result<()> {
        if !is_fresh && !self.is_count {
            return self.write_held_back();
        }
        let has_written = self.held_back.take().map_or(self.next_age, |dropped| dropped.from) > 0;
        if has_written && is_fresh {
            self.files.mark_fresh();
        }
        Ok(())
    }

    #[inline]
    fn write_held_back(&mut self) -> Result<()> {
        self.held_back.take().map_or(Ok(()), |lifetime| self.write_nothing(lifetime))
    }

    #[inline(never)]
    fn write_nothing(&mut self, lifetime: Lifetime) -> Result<()> {
        self.files.add(&self.flat_key, lifetime, if self.is_count { Value::Bytes(ZERO_COUNT) } else { Value::Deleted })
    }
}
