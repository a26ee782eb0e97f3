//! Stored values and their chunks, changed and then given the right checksum.

use std::sync::LazyLock;

use super::chunks;
use super::failure::{Failure, Fallible, call};
use super::format::{Payload, Stored, TableId};
use super::writing::Writing;
use crate::records::Space;
use crate::testing::Choices;
use crate::testing::fuzz::{splice, unless_damaged};

/// Its checksums start from zero, as a plain CRC-32 does.
const SPACE: Space = Space(0);

static MEMORY: LazyLock<redb::Database> =
    LazyLock::new(|| redb::Builder::new().create_with_backend(redb::backends::InMemoryBackend::new()).unwrap());

fn change(key: &[u8], stored: &mut Vec<u8>, choices: &mut Choices<'_>) {
    stored.truncate(stored.len() - 4);
    splice(stored, choices);
    let checksum = crc32fast::hash(&[key, stored].concat());
    stored.extend(checksum.to_le_bytes());
}

pub(crate) fn stored_value(choices: &mut Choices<'_>) {
    match change_and_read(choices) {
        Err(Failure::Redb(error)) => panic!("{error}"),
        Err(Failure::Panicked(message)) => panic!("{message}"),
        Err(Failure::Ours(error)) => drop(unless_damaged::<()>(Err(error))),
        Ok(()) => {}
    }
}

fn change_and_read(choices: &mut Choices<'_>) -> Fallible<()> {
    let writing = Writing::new(call(|| MEMORY.begin_write())?);
    let mut table = writing.open(TableId::Chunks(SPACE))?;
    let (value, mut head) = (b"a large value, ".repeat(40), Vec::new());
    let chunked = chunks::write(&mut table, 1, 0, &value, &|| Ok(()))?;
    Stored { commit: 1, payload: Payload::Chunked(chunked) }.encode(SPACE, b"key", &mut head);
    let (key, mut chunk) = table.walk_from(&[])?.step()?.map(|(key, chunk)| (key.to_vec(), chunk.to_vec())).unwrap();
    let mut is_sound = true;
    while choices.go_on() {
        is_sound = false;
        if choices.one_in(2) { change(b"key", &mut head, choices) } else { change(&key, &mut chunk, choices) }
    }
    table.replace(&key, Some(&chunk), &mut Vec::new())?;
    if let Stored { commit, payload: Payload::Chunked(chunked) } = Stored::decode(SPACE, b"key", &head)? {
        let mut read = Vec::new();
        chunks::read(&table, commit, chunked, &mut read)?;
        assert!(read.len() == chunked.value_len && (read == value || !is_sound));
    }
    Ok(())
}
