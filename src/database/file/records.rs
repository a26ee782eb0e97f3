//! What a record of the log says: the changes of one group of commits.
//!
//! ```text
//! group  = last_commit:u64le  next_id:u32le  next_collection:u32le  item*
//! item   = 0  space:varint                       the space of the changes that follow
//!        | 1  key:bytes  value:bytes             in a space of counts, the value is added
//!        | 2  key:bytes                          a deletion
//! ```

use super::catalog::Counters;
use super::locks::CommitNumber;
use crate::codec::{Reader, put_bytes, put_varint};
use crate::error::Result;
use crate::records::{Change, MAX_KEY_BYTES, Space, SpaceKind, Tail, decode_count};

const SPACE: u8 = 0;
const PUT: u8 = 1;
const DELETE: u8 = 2;
/// An index key in which every byte is escaped, with a row ID.
pub(crate) const MOST_STORED_KEY_BYTES: usize = 2 * MAX_KEY_BYTES + 10;

/// The items of a record, as they are stored.
#[derive(Default)]
pub(crate) struct LogItems {
    pub bytes: Vec<u8>,
    space: Option<Space>,
}

impl LogItems {
    #[inline]
    pub(crate) fn push(&mut self, space: Space, key: &[u8], value: Option<&[u8]>) {
        if self.space.replace(space) != Some(space) {
            self.bytes.push(SPACE);
            put_varint(&mut self.bytes, space.0);
        }
        self.bytes.push(if value.is_some() { PUT } else { DELETE });
        put_bytes(&mut self.bytes, key);
        value.inspect(|value| put_bytes(&mut self.bytes, value));
    }

    /// Makes the bytes from here on readable without those before.
    pub(crate) fn begin_section(&mut self) -> usize {
        self.space = None;
        self.bytes.len()
    }
}

pub(crate) type Item<'a> = (Space, &'a [u8], Option<&'a [u8]>);

/// It must not be asked again after an error.
pub(crate) fn items_in(bytes: &[u8]) -> impl Iterator<Item = Result<Item<'_>>> {
    let (mut reader, mut space) = (Reader::new(bytes, "a record of the log"), None);
    std::iter::from_fn(move || (!reader.rest().is_empty()).then(|| next_item(&mut reader, &mut space)))
}

#[inline]
fn next_item<'a>(reader: &mut Reader<'a>, space: &mut Option<Space>) -> Result<Item<'a>> {
    loop {
        let (space, tag) = match (*space, reader.byte()?) {
            (_, SPACE) => {
                *space = Some(Space(reader.varint()?));
                continue;
            }
            (Some(space), tag @ (PUT | DELETE)) => (space, tag),
            _ => return Err(reader.damaged("has an item of no known kind")),
        };
        let (key, value) = (reader.bytes()?, (tag == PUT).then(|| reader.bytes()).transpose()?);
        return if key.len() <= MOST_STORED_KEY_BYTES {
            Ok((space, key, value))
        } else {
            Err(reader.damaged("has a key that is too long"))
        };
    }
}

/// Writes `items` to the tail, and returns how many there were.
pub(crate) fn apply(items: &[u8], tail: &mut Tail) -> Result<u64> {
    items_in(items).try_fold(0, |count, item| {
        let (space, key, value) = item?;
        let change = match space.kind() {
            SpaceKind::Counts => Change::Add(decode_count(value.unwrap_or_default())?),
            _ => Change::to(value),
        };
        #[cfg(test)]
        assert!(key != crate::testing::PANICKING_KEY, "a bug of ours");
        tail.write(space, key, change).map(|()| count + 1)
    })
}

pub(crate) fn group_head(last_commit: CommitNumber, Counters { next_id, next_collection }: Counters) -> Vec<u8> {
    [&last_commit.to_le_bytes()[..], &next_id.to_le_bytes(), &next_collection.to_le_bytes()].concat()
}

/// The head and the items.
pub(crate) fn split_group(group: &[u8]) -> Result<(CommitNumber, Counters, &[u8])> {
    let mut reader = Reader::new(group, "a record of the log");
    let (last_commit, next_id) = (u64::from_le_bytes(reader.array()?), u32::from_le_bytes(reader.array()?));
    let counters = Counters { next_id, next_collection: u32::from_le_bytes(reader.array()?) };
    Ok((last_commit, counters, reader.rest()))
}
