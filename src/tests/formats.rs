//! The exact bytes of blocks and of a table's records. Both are stored, so they must never change.

use crate::records::{Deletions, HasView, Space, SpaceKind};
use crate::run::{Block, BlockBuilder, FrameWriter, Lifetime, RunBuilder, ValueKind};
use crate::testing::memory_run::{MemoryFile, fixed_cipher};
use crate::testing::{Listed, read_all};
use crate::{Budget, Compression, IndexKey, Records, Row, RowId, Scan, Table, Uniqueness};

#[test]
fn a_block_has_exact_bytes() {
    let entries: [(&[u8], _, _, &[u8]); 4] = [
        (b"", Lifetime::default(), ValueKind::Inline, b"v"),
        (b"ab", Lifetime { from: 0, to: 5 }, ValueKind::Deleted, b""),
        (b"ab", Lifetime { from: 6, to: 300 }, ValueKind::Inline, b"old"),
        (b"c", Lifetime::default(), ValueKind::Large, &[9, 8]),
    ];
    let (mut builder, mut block) = (BlockBuilder::default(), Block::default());
    entries.iter().for_each(|&(key, lifetime, kind, value)| builder.add(0, key, lifetime, kind, value));
    builder.finish_into(&mut block);
    let expected: [&[u8]; 5] = [
        b"\0\0\0v",
        b"\x02\0\x05\x05ab",
        b"\x02\0\x0c\xac\x02\x06abold",
        b"\x01\0\x02c\x09\x08",
        &[0, 0, 4, 0, 10, 0, 21, 0, 4, 0],
    ];
    assert_eq!(block.bytes(), expected.concat());
    let mut key = Vec::new();
    for (position, expected) in entries.into_iter().enumerate() {
        let entry = block.entry(position).unwrap();
        block.read_key(&entry, &mut key);
        assert_eq!((&key[..], entry.lifetime, entry.kind, block.value(&entry)), expected);
    }
}

#[test]
fn frames_and_the_block_index_have_exact_bytes() {
    let mut out = FrameWriter::new(MemoryFile::default(), fixed_cipher(), &Budget::default(), Compression::None);
    let mut builder = RunBuilder::published();
    builder.add(&mut out, b"k", Lifetime::default(), Some(b"v")).unwrap();
    builder.finish(&mut out).unwrap();
    let data: &[u8] = b"\x01\0\0kv\0\0\x01\0";
    let index: &[u8] = &[0, 0, 0, 0, 9, 9, 0, 0, 0, 1, 0];
    let expected = [data, &[0x30, 0xbd, 0x9c, 0xd3], index, &[0x2c, 0x5a, 0x87, 0x36]].concat();
    assert_eq!(out.finish().unwrap().0, expected);
}

#[test]
fn definitions_rows_entries_and_counts_have_exact_bytes() {
    let mut records = Records::new(&Budget::default()).unwrap();
    let table = Table::stage(&mut records).unwrap();
    let plain = table.add_index(&mut records, "p", Uniqueness::Plain).unwrap();
    let unique = table.add_index(&mut records, "un", Uniqueness::Unique).unwrap();
    let keys = [IndexKey::new(plain, &b"a\0"[..]), IndexKey::new(unique, &b"u"[..])];
    let row = Row::new("one").with_keys(&keys).with_xmin(Some(0x0403_0201)).with_published(true);
    table.put(&mut records, RowId::new(0x0102), row).unwrap();
    let keys = [IndexKey::new(unique, &b""[..]).with_null(true).with_complete(false)];
    table.put(&mut records, RowId::new(0x0103), Row::new("").with_keys(&keys)).unwrap();

    let check = |space, expected: &[(&[u8], &[u8])]| {
        let expected: Listed = expected.iter().map(|(key, value)| (key.to_vec(), Some(value.to_vec()))).collect();
        assert_eq!(read_all(records.view().scan(space, Scan::all(), Deletions::Returned)), expected, "{space:?}");
    };
    let space = |serial, kind| Space::new(table.0.owner, serial, kind);
    assert_eq!((Space::DEFINITIONS, space(4, SpaceKind::Entries)), (Space(4), Space(0x1_0000_0011)));
    check(Space::DEFINITIONS, &[(&[0, 0, 0, 1], b"\x01\0\0\x03\x06\x02\x02\x04\0\x01p\0\x03\x05\x01\x02un\0")]);
    check(
        space(3, SpaceKind::Values),
        &[
            (b"\0\0\0\0\0\0\x01\x02", b"\x03\x01\x02\x03\x04\x02\x02\0\x02a\0\x03\0\x01uone"),
            (b"\0\0\0\0\0\0\x01\x03", b"\0\x01\x03\x03\0"),
        ],
    );
    check(space(3, SpaceKind::Counts), &[(b"", &[2, 0, 0, 0, 0, 0, 0, 0])]);
    check(space(4, SpaceKind::Entries), &[(b"a\0\xff\0\x01\0\0\0\0\0\0\x01\x02", &[1])]);
    check(space(4, SpaceKind::Counts), &[(b"a\0", &[1, 0, 0, 0, 0, 0, 0, 0])]);
    check(
        space(5, SpaceKind::Values),
        &[(b"\0\x01\0\0\0\0\0\0\x01\x03", &[0]), (b"u\0\x01", b"\x01\0\0\0\0\0\0\x01\x02")],
    );
    check(space(5, SpaceKind::Counts), &[(b"", &[1, 0, 0, 0, 0, 0, 0, 0])]);
}
