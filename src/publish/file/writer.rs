//! Writing a result file in one pass, straight into an upload.

use aws_lc_rs::digest::{Context, SHA256};

use super::footer::{Footer, cipher};
use super::{FileReader, ResultKind};
use crate::budget::{Budget, CancelToken, Compression, Reservation, Tenancy};
use crate::error::{Error, Result};
use crate::io::random_bytes;
use crate::publish::objects::{Created, ObjectStore, Upload};
use crate::run::{FrameWriter, Lifetime, RunBuilder, RunLayout};

const ZSTD_LEVEL: i32 = 3;
/// The longest key of any store, with room for a caller's prefix.
const LONGEST_KEY_BYTES: usize = 17 << 10;
/// zstd's tables, the frame being compressed, and the data blocks.
const FIXED_BYTES: usize = 640 << 10;
/// An index block of the longest keys, and its separator.
const LEVEL_BYTES: usize = 96 << 10;

/// Nothing is visible before [`finish`](Self::finish). After an error, drop it.
pub(crate) struct FileWriter {
    store: ObjectStore,
    key: String,
    kind: ResultKind,
    file_id: [u8; 8],
    out: FrameWriter<Upload>,
    run: RunBuilder,
    digest: Context,
    last_key: Vec<u8>,
    levels_charged: usize,
    charge: Reservation,
    tenancy: Tenancy,
}

impl FileWriter {
    pub(crate) fn create(store: &ObjectStore, key: &str, kind: ResultKind, budget: &Budget) -> Result<Self> {
        let (tenancy, file_id) = (Tenancy::new(budget), random_bytes()?);
        let charge = budget.hold(budget.settings().write_buffer_bytes() + FIXED_BYTES, &CancelToken::new())?;
        let out = FrameWriter::new(store.upload(key, budget)?, cipher(file_id), budget, Compression::Zstd(ZSTD_LEVEL));
        let mut digest = Context::new(&SHA256);
        digest.update(&[kind as u8]);
        Ok(Self {
            store: store.clone(),
            key: key.to_owned(),
            kind,
            file_id,
            run: RunBuilder::published(),
            out,
            digest,
            last_key: Vec::new(),
            levels_charged: 0,
            charge,
            tenancy,
        })
    }

    /// Adds a value, or a deletion for `None`. Keys must rise.
    pub(crate) fn add(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        Error::check_size("key size", key.len(), LONGEST_KEY_BYTES)?;
        if self.run.keys() > 0 && *key <= *self.last_key {
            return Err(Error::invalid("the keys of a result file must rise"));
        }
        key.clone_into(&mut self.last_key);
        if self.run.height() > self.levels_charged {
            self.charge.absorb(self.tenancy.budget().hold(LEVEL_BYTES, &CancelToken::new())?);
            self.levels_charged += 1;
        }
        let lengths = (key.len() as u64) << 32 | value.map_or(0, |value| value.len() as u64 + 1);
        for bytes in [&lengths.to_le_bytes(), key, value.unwrap_or_default()] {
            self.digest.update(bytes);
        }
        self.run.add(&mut self.out, key, Lifetime::default(), value)
    }

    /// Makes the file durable and visible, and returns its size. A file that is there already stays: it counts as ours
    /// if it has the same kind and records, and otherwise the error is `AlreadyExists`.
    pub(crate) fn finish(self) -> Result<u64> {
        let Self { store, key, kind, file_id, mut out, run, digest, charge, tenancy, .. } = self;
        let run = if run.keys() == 0 { RunLayout::default() } else { run.finish(&mut out)?.0 };
        let digest = digest.finish().as_ref().try_into().expect("SHA-256 has 32 bytes");
        let mut upload = out.finish()?;
        upload.write(&Footer { kind, file_id, digest, run }.encode())?;
        let size_bytes = upload.size_bytes();
        let created = upload.finish()?;
        drop(charge);
        if created == Created::Ours {
            return Ok(size_bytes);
        }
        let stored = FileReader::open(&store, &key, tenancy.budget())?;
        if stored.footer().digest != digest {
            return Err(store.taken(&key));
        }
        stored.verify()?;
        Ok(stored.size_bytes())
    }
}
