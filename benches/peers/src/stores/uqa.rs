//! uqa-storage's private records, which spill to encrypted temp files. They have no commit of their own.

use anyhow::{Result, ensure};
use uqa_storage::StorageSavepointId;
use uqa_storage::mvcc::{PrivateRecordChanges, RecordWrite};
use uqa_storage::read_control::StorageReadControl;

use super::{End, OnRecord, OnValue, Reader, Store, Transaction, Writing};
use crate::job::Job;

pub struct Uqa {
    records: PrivateRecordChanges,
    control: StorageReadControl,
}

impl Uqa {
    pub fn open(job: &Job) -> Self {
        let control = StorageReadControl::with_limit(job.setup.memory_bytes());
        Self { records: PrivateRecordChanges::new(control.memory()), control }
    }
}

impl Store for Uqa {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        ensure!(end == End::Undo, "private records cannot commit");
        work(self)
    }
}

impl Reader for Uqa {
    fn get(&mut self, key: &[u8], found: OnValue) -> Result<()> {
        self.records.get(key, &self.control)?.as_ref().and_then(|record| record.value()).map(found);
        Ok(())
    }

    fn scan(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        let mut left = limit;
        Ok(self.records.snapshot()?.visit(&[], Some(after), &self.control, &mut |record| {
            visit(record.key(), record.value().unwrap_or_default());
            left -= 1;
            Ok(left > 0)
        })?)
    }
}

impl Transaction for Uqa {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.records.apply(&[RecordWrite { key, expected: None, value: Some(value) }], &self.control)?)
    }

    fn statement(&mut self, end: End, work: Writing) -> Result<()> {
        let savepoint = StorageSavepointId::allocate();
        self.records.savepoint(savepoint)?;
        work(self)?;
        if end == End::Undo {
            self.records.rollback_to_savepoint(savepoint)?;
        }
        Ok(self.records.release_savepoint(savepoint)?)
    }
}
