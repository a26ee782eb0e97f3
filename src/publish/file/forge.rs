//! Files with any blocks and the right checksums, for fuzzing.

use super::ResultKind;
use super::footer::{Footer, cipher};
use crate::budget::{Budget, Compression};
use crate::codec::put_varint;
use crate::error::Result;
use crate::io::Sink;
use crate::run::{Block, BlockBuilder, FrameWriter, Lifetime, RunLayout, ValueKind};

struct Memory(Vec<u8>);

impl Sink for Memory {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// `input` is the height of the index, then blocks, each after a byte with its length. A sound root points to them
/// all, so they are read as data blocks at height 1 and as index blocks above.
pub(crate) fn sealed_blocks(input: &[u8], budget: &Budget) -> Vec<u8> {
    let Some((&height, mut rest)) = input.split_first() else { return Vec::new() };
    let mut out = FrameWriter::new(Memory(Vec::new()), cipher([0; 8]), budget, Compression::None);
    let (mut root, mut block) = (BlockBuilder::default(), Block::default());
    while let Some((&len, tail)) = rest.split_first().filter(|_| root.len() < 200) {
        let (bytes, tail) = tail.split_at(tail.len().min(len.into()));
        let (mut child, number) = (Vec::new(), root.len());
        out.write(bytes).unwrap().encode(&mut child);
        put_varint(&mut child, number as u64);
        root.add(0, &[number as u8], Lifetime::default(), ValueKind::Inline, &child);
        rest = tail;
    }
    let data_blocks = root.len() as u64;
    root.finish_into(&mut block);
    let root = out.write(block.bytes()).unwrap();
    let run =
        RunLayout { root, height: height % 4, data_blocks, keys: 1, stored_bytes: out.offset(), ..Default::default() };
    let footer = Footer { kind: ResultKind::Collection, file_id: [0; 8], digest: [0; 32], run };
    [out.finish().unwrap().0, footer.encode()].concat()
}
