//! What a write is, and what a lookup finds.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use super::space::Space;

/// What one layer of records knows about a key.
///
/// The three cases tell the caller whether to look in the layer below: only after [`Lookup::Absent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup<T = Vec<u8>> {
    /// The key has this value.
    Found(T),
    /// The key was deleted here.
    Deleted,
    /// The key was never written here.
    Absent,
}

impl<T> Lookup<T> {
    /// The value, if there is one.
    #[inline]
    pub fn found(self) -> Option<T> {
        if let Self::Found(value) = self { Some(value) } else { None }
    }

    /// Whether there is a value.
    #[inline]
    pub fn is_found(&self) -> bool {
        matches!(self, Self::Found(_))
    }

    /// Whether the key has a value or a deletion here, either of which hides the layer below.
    #[inline]
    pub fn is_held(&self) -> bool {
        !matches!(self, Self::Absent)
    }

    /// Converts the value, if there is one.
    #[inline]
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Lookup<U> {
        match self {
            Self::Found(value) => Lookup::Found(convert(value)),
            Self::Deleted => Lookup::Deleted,
            Self::Absent => Lookup::Absent,
        }
    }
}

/// A value in two parts, so that a row's header and its data need not be joined first.
#[derive(Clone, Copy)]
pub(crate) struct Parts<'a>(pub &'a [u8], pub &'a [u8]);

impl Parts<'_> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.0.len() + self.1.len()
    }

    #[inline(always)]
    pub(super) fn copy_to(self, out: &mut [u8]) {
        let (head, tail) = out.split_at_mut(self.0.len());
        if !head.is_empty() {
            copy_short(self.0, head);
        }
        copy_short(self.1, tail);
    }
}

/// As `copy_from_slice`, without a call for the few bytes that most keys and entries have.
#[inline(always)]
pub(super) fn copy_short(from: &[u8], to: &mut [u8]) {
    /// The two ends may overlap.
    #[inline(always)]
    fn copy_ends<const BYTES: usize>(from: &[u8], to: &mut [u8]) {
        let last = from.len() - BYTES;
        to[..BYTES].copy_from_slice(&from[..BYTES]);
        to[last..][..BYTES].copy_from_slice(&from[last..]);
    }
    match from.len() {
        33.. => to.copy_from_slice(from),
        16.. => copy_ends::<16>(from, to),
        8.. => copy_ends::<8>(from, to),
        1 => to[0] = from[0],
        0 => {}
        _ => to.copy_from_slice(from),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    Put(Parts<'a>),
    /// A put of a key that the writer knows to have no value, in a space whose readers never ask for deletions. If
    /// the key is deleted again, neither record needs to be kept.
    Insert(Parts<'a>),
    Delete,
    /// Only in a space of counts.
    Add(i64),
}

impl<'a> Change<'a> {
    #[inline]
    pub(crate) fn to(value: Option<&'a [u8]>) -> Self {
        value.map_or(Self::Delete, |value| Self::Put(Parts(&[], value)))
    }

    #[inline]
    pub(super) fn is_deletion(self) -> bool {
        matches!(self, Self::Delete)
    }

    #[inline]
    pub(super) fn value_len(self) -> usize {
        match self {
            Self::Put(value) | Self::Insert(value) => value.len(),
            Self::Delete => 0,
            Self::Add(_) => size_of::<i64>(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Write<'a> {
    pub space: Space,
    pub key: &'a [u8],
    pub change: Change<'a>,
    /// Its [`table_hash`], if that has been worked out already.
    pub hash: Option<u32>,
}

impl Write<'_> {
    #[inline(always)]
    pub(super) fn hash(&self) -> u32 {
        if let Some(hash) = self.hash { hash } else { table_hash(self.space, self.key) }
    }
}

/// A few writes that are applied together. In each space deletions come first, and no key is given two values.
pub(super) trait Writes<'a>: ExactSizeIterator<Item = Write<'a>> + Clone {}

impl<'a, T: ExactSizeIterator<Item = Write<'a>> + Clone> Writes<'a> for T {}

/// The hash of a key in every buffer.
#[inline]
pub(super) fn table_hash(space: Space, key: &[u8]) -> u32 {
    static STATE: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    let mut hasher = STATE.build_hasher();
    hasher.write_u64(space.0);
    hasher.write(key);
    (hasher.finish() >> 32) as u32
}
