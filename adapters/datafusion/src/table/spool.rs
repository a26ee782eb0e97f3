//! A list of byte strings that may outgrow memory.

use std::io::{BufRead, Read, Write};

use datafusion::error::Result;
use overspill::{Budget, SpillFile, SpillFileWriter};

use crate::error::OrSqlError;

/// A statement has a few of these, outside the budget.
const MOST_MEMORY_BYTES: usize = 64 << 10;

/// Each item is its length, as a `u64`, and its bytes. The oldest are in `files`, and the newest in `memory`.
#[derive(Debug, Default)]
pub(crate) struct Spool {
    files: Vec<SpillFile>,
    writer: Option<SpillFileWriter>,
    memory: Vec<u8>,
}

impl Spool {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.writer.is_none() && self.memory.is_empty()
    }

    /// After an error, the spool has lost items and is fit only to be dropped.
    pub fn push(&mut self, item: &[u8], budget: &Budget) -> Result<()> {
        self.memory.extend_from_slice(&(item.len() as u64).to_le_bytes());
        self.memory.extend_from_slice(item);
        if self.memory.len() > MOST_MEMORY_BYTES {
            let writer = match &mut self.writer {
                Some(writer) => writer,
                none => none.insert(SpillFile::create(budget).or_sql_error()?),
            };
            writer.write_all(&std::mem::take(&mut self.memory))?;
        }
        Ok(())
    }

    /// Visits the items in order, and keeps them.
    pub fn for_each(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.files.extend(self.writer.take().map(SpillFileWriter::finish).transpose().or_sql_error()?);
        let mut item = Vec::new();
        for file in &self.files {
            let mut reader = file.reader().or_sql_error()?;
            while !reader.fill_buf()?.is_empty() {
                read_item(&mut reader, &mut item)?;
                visit(&item)?;
            }
        }
        let mut rest = &self.memory[..];
        while !rest.is_empty() {
            read_item(&mut rest, &mut item)?;
            visit(&item)?;
        }
        Ok(())
    }
}

fn read_item(reader: &mut impl Read, item: &mut Vec<u8>) -> Result<()> {
    let mut len = [0; size_of::<u64>()];
    reader.read_exact(&mut len)?;
    item.resize(u64::from_le_bytes(len) as usize, 0);
    Ok(reader.read_exact(item)?)
}
