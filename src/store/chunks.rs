//! Large values: compressed as a stream and cut to fit redb's pages, so that nothing but the caller holds one whole.

use redb::ReadableTable;
use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd::zstd_safe::{CCtx, CParameter, DCtx, DParameter, InBuffer, OutBuffer};

use super::engine::{Bytes, Fallible};
use super::format::{Chunked, CommitNumber, Payload, Stored, lookup};
use crate::error::{Error, ErrorKind};
use crate::records::Space;

/// redb rounds a large pair up to a power of two. This leaves room in 32 KiB for the key and both headers.
const CHUNK_BYTES: usize = (32 << 10) - 128;
const WINDOW_LOG: u32 = 17;
const MOST_VALUE_BYTES: usize = 2 << 30;

fn chunk_key(commit: CommitNumber, ordinal: u64, chunk: u32) -> Vec<u8> {
    [&commit.to_be_bytes()[..], &ordinal.to_be_bytes(), &chunk.to_be_bytes()].concat()
}

pub(super) fn write(
    table: &mut redb::Table<'_, Bytes, Bytes>,
    space: Space,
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
    let (mut input, mut chunk, mut stored) = (InBuffer::around(value), vec![0; CHUNK_BYTES], Vec::new());
    for number in 0.. {
        stop()?;
        let mut output = OutBuffer::around(&mut chunk[..]);
        let mut unflushed = 1;
        while unflushed > 0 && output.pos() < CHUNK_BYTES {
            unflushed =
                context.compress_stream2(&mut output, &mut input, ZSTD_EndDirective::ZSTD_e_end).map_err(failed)?;
        }
        let key = chunk_key(commit, ordinal, number);
        Stored { commit, payload: Payload::Whole(output.as_slice()) }.encode(space, &key, &mut stored);
        table.insert(&key[..], &stored[..])?;
        if unflushed == 0 {
            return Ok(Chunked { value_len: value.len(), ordinal, chunks: number + 1 });
        }
    }
    unreachable!("a value has far fewer than 2^32 chunks")
}

/// Appends the value to `out`.
pub(super) fn read(
    table: &impl ReadableTable<Bytes, Bytes>,
    space: Space,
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
    let start = out.len();
    out.reserve_exact(chunked.value_len);
    out.resize(start + chunked.value_len, 0);
    let (mut output, mut is_finished) = (OutBuffer::around(&mut out[start..]), false);
    for number in 0..chunked.chunks {
        let decompress = |stored: Stored<'_>| {
            let chunk = stored.whole()?;
            let mut input = InBuffer::around(chunk);
            while input.pos() < chunk.len() {
                let before = (input.pos(), output.pos());
                is_finished = context.decompress_stream(&mut output, &mut input).map_err(|_| damaged())? == 0;
                if before == (input.pos(), output.pos()) {
                    return Err(damaged().into());
                }
            }
            Ok(())
        };
        lookup(table, space, &chunk_key(commit, chunked.ordinal, number), decompress)?.ok_or_else(damaged)?;
    }
    if is_finished && output.pos() == chunked.value_len { Ok(()) } else { Err(damaged().into()) }
}

pub(super) fn remove(
    table: &mut redb::Table<'_, Bytes, Bytes>,
    commit: CommitNumber,
    chunked: Chunked,
) -> Fallible<()> {
    for number in 0..chunked.chunks {
        table.remove(&chunk_key(commit, chunked.ordinal, number)[..])?;
    }
    Ok(())
}
