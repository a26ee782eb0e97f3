//! SurrealKV, without compression or versions, and with blocks of 4 KiB, which suit gets better than its own 64 KiB. A
//! transaction stays on the heap until it commits. It has no call that waits for its background work, or shows any, so
//! its clock stops without that.

use anyhow::Result;
use surrealkv::{Durability, LSMIterator, Mode, Tree, TreeBuilder};
use tokio::runtime::{Builder, Runtime};

use super::{Committer, End, Getter, OnRecord, OnValue, Reader, Reading, Store, Transaction, Writing};
use crate::job::Job;

pub struct SurrealKv {
    tree: Tree,
    runtime: Runtime,
}

impl SurrealKv {
    pub fn open(job: &Job) -> Result<Self> {
        let runtime = Builder::new_multi_thread().enable_all().build()?;
        let builder = TreeBuilder::new()
            .with_path(job.dir.join("surrealkv"))
            .without_compression()
            .with_block_size(4 << 10)
            .with_max_memtable_size(job.setup.memory_bytes() / 4)
            .with_block_cache_capacity(job.setup.memory_bytes() as u64 / 2);
        Ok(Self { tree: runtime.block_on(builder.build_async())?, runtime })
    }

    fn run(&self, end: End, work: Writing) -> Result<()> {
        let mut open = Open(self.tree.begin()?);
        work(&mut open)?;
        match end {
            End::Keep => open.0.set_durability(Durability::Immediate),
            End::Defer => open.0.set_durability(Durability::Eventual),
            End::Undo => return Ok(()),
        }
        Ok(self.runtime.block_on(open.0.commit())?)
    }
}

impl Drop for SurrealKv {
    fn drop(&mut self) {
        if let Err(error) = self.runtime.block_on(self.tree.close()) {
            eprintln!("SurrealKV did not close: {error}");
        }
    }
}

impl Store for SurrealKv {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        self.run(end, work)
    }

    fn read(&mut self, work: Reading) -> Result<()> {
        work(&mut Open(self.tree.begin_with_mode(Mode::ReadOnly)?))
    }

    fn committer(&mut self) -> Result<Committer<'_>> {
        Ok(Box::new(|key, value| self.run(End::Keep, &mut |open| open.put(key, value))))
    }

    fn getter(&mut self) -> Result<Getter<'_>> {
        Ok(Box::new(|keys, visit| Open(self.tree.begin_with_mode(Mode::ReadOnly)?).get_each(keys, visit)))
    }
}

struct Open(surrealkv::Transaction);

impl Reader for Open {
    fn get(&mut self, key: &[u8], found: OnValue) -> Result<()> {
        self.0.get(key)?.as_deref().map(found);
        Ok(())
    }

    fn scan(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        let mut cursor = self.0.iter()?;
        if cursor.seek(after)? && cursor.key().user_key() == after {
            cursor.next()?;
        }
        for _ in 0..limit {
            if !cursor.valid() {
                break;
            }
            visit(cursor.key().user_key(), &cursor.value_ref()?);
            cursor.next()?;
        }
        Ok(())
    }
}

impl Transaction for Open {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.0.set(key, value)?)
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        Ok(self.0.delete(key)?)
    }

    /// It cannot release a savepoint, so those stay open.
    fn statement(&mut self, end: End, work: Writing) -> Result<()> {
        self.0.set_savepoint()?;
        work(self)?;
        if end == End::Undo {
            self.0.rollback_to_savepoint()?;
        }
        Ok(())
    }
}
