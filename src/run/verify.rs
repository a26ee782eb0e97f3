//! Reading every byte of a run that any reader could use.

use super::filter::{self, LINE_BYTES};
use super::frame::{FrameAddress, PIECE_BYTES};
use super::index::Target;
use super::{Block, BlockCursor, Direction, Run, Sight, ValueKind};
use crate::budget::Stop;
use crate::error::Result;

impl Run {
    /// Checks each index block, data block, packed value, piece of a large value and line of the filter.
    pub(crate) fn verify(&self, stop: Stop<'_>) -> Result<()> {
        let (mut blocks, mut block) = (BlockCursor::default(), Block::default());
        blocks.rewind(self, Direction::Forward, &mut block)?;
        loop {
            stop()?;
            for position in 0..block.len() {
                let entry = block.entry(position)?;
                match entry.kind {
                    ValueKind::Large => _ = self.for_each_piece(block.value(&entry), &mut |_| stop())?,
                    ValueKind::Packed => self.unpack(block.value(&entry), &mut Vec::new())?,
                    ValueKind::Inline | ValueKind::Deleted => {}
                }
            }
            if !blocks.step(self, Direction::Forward, Sight::EVERYTHING, &mut block)? {
                return self.verify_filter();
            }
        }
    }

    fn verify_filter(&self) -> Result<()> {
        let Some(parts) = &self.filter_index else {
            return self.layout().filter.map_or(Ok(()), |(whole, _)| self.verify_lines(whole));
        };
        let mut previous = None;
        for number in 0.. {
            // A number past the last part leads to that part again.
            let part = self.leaf(parts, Target::Number(number))?;
            if previous.replace(part) == Some(part) {
                break;
            }
            self.verify_lines(part)?;
        }
        Ok(())
    }

    fn verify_lines(&self, part: FrameAddress) -> Result<()> {
        let mut scratch = Vec::new();
        for start in (0..part.plain_len()).step_by(PIECE_BYTES) {
            let offset = part.offset().saturating_add(start as u64);
            let lines = self.source().read(offset, PIECE_BYTES.min(part.plain_len() - start), &mut scratch)?;
            for (line, offset) in lines.as_chunks().0.iter().zip((offset..).step_by(LINE_BYTES)) {
                filter::verify(line, self.file.cipher(), offset)
                    .map_err(|error| self.source().locate(offset, error))?;
            }
        }
        Ok(())
    }
}
