//! Large values: compressed as a stream and cut to fit redb's pages, so that nothing but the caller holds one whole.

use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd::zstd_safe::{CCtx, CParameter, DCtx, DParameter, InBuffer, OutBuffer};

use super::failure::Fallible;
use super::format::{Chunked, CommitNumber, Payload, Stored, TableId};
use super::table::{Table, Tables, Tree, WriteTable};
use crate::error::{Error, ErrorKind};
use crate::records::Space;

/// redb rounds a large pair up to a power of two. This leaves room in 32 KiB for the key and both headers.
const CHUNK_BYTES: usize = (32 << 10) - 128;
const WINDOW_LOG: u32 = 17;
const MOST_VALUE_BYTES: usize = 2 << 30;
/// A stored length is believed this far. Past it, room is taken only as the chunks bear it out.
const FIRST_ROOM_BYTES: usize = 1 << 20;

fn chunk_key(commit: CommitNumber, ordinal: u64, chunk: u32) -> Vec<u8> {
    [&commit.to_be_bytes()[..], &ordinal.to_be_bytes(), &chunk.to_be_bytes()].concat()
}

pub(crate) fn write(
    table: &mut WriteTable<'_>,
    commit: CommitNumber,
    ordinal: u64,
    value: &[u8],
    stop: &dyn Fn() -> crate::Result<()>,
) -> Fallible<Chunked> {
    let failed = |code| {
        Error::new(ErrorKind::Io, format!("could not compress a value: {}", zstd::zstd_safe::get_error_name(code)))
    };
    let mut context = CCtx::create();
    context.set_parameter(CParameter::CompressionLevel(1)).map_err(failed)?;
    context.set_parameter(CParameter::WindowLog(WINDOW_LOG)).map_err(failed)?;
    let (mut input, mut chunk) = (InBuffer::around(value), vec![0; CHUNK_BYTES]);
    for number in 0.. {
        stop()?;
        let mut output = OutBuffer::around(&mut chunk[..]);
        let mut unflushed = 1;
        while unflushed > 0 && output.pos() < CHUNK_BYTES {
            unflushed =
                context.compress_stream2(&mut output, &mut input, ZSTD_EndDirective::ZSTD_e_end).map_err(failed)?;
        }
        table.put(&chunk_key(commit, ordinal, number), commit, output.as_slice())?;
        if unflushed == 0 {
            return Ok(Chunked { value_len: value.len(), ordinal, chunks: number + 1 });
        }
    }
    unreachable!("a value has far fewer than 2^32 chunks")
}

/// A key's value, of any size.
pub(crate) fn value(tables: &impl Tables, space: Space, key: &[u8]) -> Fallible<Option<Vec<u8>>> {
    tables.table(TableId::Records(space))?.lookup(key, |stored| {
        let mut value = Vec::new();
        append(tables, space, stored, &mut value).map(|()| value)
    })
}

/// Appends a stored value to `out`, whether or not it is in chunks.
#[inline]
pub(crate) fn append(tables: &impl Tables, space: Space, stored: Stored<'_>, out: &mut Vec<u8>) -> Fallible<()> {
    match stored.payload {
        Payload::Whole(value) => out.extend_from_slice(value),
        Payload::Chunked(chunked) => read(&*tables.table(TableId::Chunks(space))?, stored.commit, chunked, out)?,
    }
    Ok(())
}

/// Appends the value to `out`.
pub(super) fn read(
    table: &Table<impl Tree>,
    commit: CommitNumber,
    chunked: Chunked,
    out: &mut Vec<u8>,
) -> Fallible<()> {
    let damaged = || Error::corrupt("a large value's chunks do not add up");
    if chunked.value_len > MOST_VALUE_BYTES {
        return Err(damaged().into());
    }
    let mut context = DCtx::create();
    context.set_parameter(DParameter::WindowLogMax(WINDOW_LOG)).map_err(|_| damaged())?;
    let (start, mut filled, mut is_finished) = (out.len(), 0, false);
    for number in 0..chunked.chunks {
        let decompress = |stored: Stored<'_>| {
            let chunk = stored.whole()?;
            let mut input = InBuffer::around(chunk);
            while input.pos() < chunk.len() {
                if start + filled == out.len() {
                    let room = filled.saturating_mul(4).max(FIRST_ROOM_BYTES).min(chunked.value_len);
                    out.reserve_exact(room - filled);
                    out.resize(start + room, 0);
                }
                let (before, mut output) = ((input.pos(), filled), OutBuffer::around_pos(&mut out[start..], filled));
                is_finished = context.decompress_stream(&mut output, &mut input).map_err(|_| damaged())? == 0;
                filled = output.pos();
                if before == (input.pos(), filled) {
                    return Err(damaged().into());
                }
            }
            Ok(())
        };
        table.lookup(&chunk_key(commit, chunked.ordinal, number), decompress)?.ok_or_else(damaged)?;
    }
    if is_finished && filled == chunked.value_len { Ok(()) } else { Err(damaged().into()) }
}

pub(crate) fn remove(table: &mut WriteTable<'_>, commit: CommitNumber, chunked: Chunked) -> Fallible<()> {
    for number in 0..chunked.chunks {
        table.remove(&chunk_key(commit, chunked.ordinal, number))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::redb::writing::Writing;

    #[test]
    fn a_stored_length_gets_only_the_room_that_its_chunks_bear_out() {
        let database = redb::Builder::new().create_with_backend(redb::backends::InMemoryBackend::new()).unwrap();
        let writing = Writing::new(database.begin_write().unwrap());
        let mut table = writing.open(TableId::Chunks(Space::BARE)).ok().unwrap();
        let lengths = [40_000, FIRST_ROOM_BYTES, FIRST_ROOM_BYTES + 1, 4 * FIRST_ROOM_BYTES + 70_000];
        for (ordinal, (len, kinds)) in (0..).zip(lengths.into_iter().flat_map(|len| [(len, 1), (len, 200)])) {
            let mut random = fastrand::Rng::with_seed(ordinal);
            let value: Vec<u8> = (0..len).map(|_| random.u8(..kinds)).collect();
            let chunked = write(&mut table, 1, ordinal, &value, &|| Ok(())).ok().unwrap();
            let mut out = b"key".to_vec();
            assert!(read(&table, 1, chunked, &mut out).is_ok());
            assert!(out[..3] == *b"key" && out[3..] == value);

            for value_len in [len - 1, len + 1, MOST_VALUE_BYTES] {
                let mut out = Vec::new();
                assert!(read(&table, 1, Chunked { value_len, ..chunked }, &mut out).is_err());
                assert!(out.capacity() <= FIRST_ROOM_BYTES.max(4 * len));
            }
        }
    }
}
