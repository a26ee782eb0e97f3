//! Opening a database.

use std::path::Path;
use std::sync::Arc;

use super::engine::Engine;
use super::engine::open::{Setup, unlock};
use super::file::area::FileReads;
use super::file::header::{Beginning, read_beginning};
use super::file::keys::SecretKey;
use super::file::opened::{Naming, OpenFile, Through};
use super::handle::Database;
use super::maintenance::verify_frames;
use super::shared::{Original, Provenance};
use super::upgrade::{convert, upgrade};
use crate::budget::{Budget, CancelToken, Encryption};
use crate::error::{ErrorKind, Result};
use crate::io::{Access, FileIdentity, NewFile, open_database_file, unlinked_database_file};

/// The cache cannot shrink, and a host's pool may have far less to give than the budget's limit.
const MOST_POOLED_CACHE_BYTES: u64 = 2 << 20;

impl Database {
    /// Opens the file for reading and writing, and creates it if it is missing.
    ///
    /// Its [block cache](DatabaseBuilder::cache) is charged to the budget while it is open. A new file is made as
    /// `.overspill-partial-*` in the same folder and renamed at once, so a crash leaves at `path` a database or nothing.
    ///
    /// A file of version 1 is upgraded first, which takes room for a copy beside it. Older releases then refuse it.
    pub fn open(path: impl AsRef<Path>, budget: &Budget) -> Result<Self> {
        Self::builder().open(path, budget)
    }

    /// An empty database that has no name, and goes with its last handle or with the process.
    ///
    /// Its file is in the budget's temp folder, outside the quota, and encrypted as spills are. It is never synced.
    pub fn temporary(budget: &Budget) -> Result<Self> {
        Self::builder().temporary(budget)
    }

    /// For other ways to open a file.
    pub fn builder() -> DatabaseBuilder {
        DatabaseBuilder::default()
    }
}

/// What opening a [`Database`] may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenMode {
    /// Read and write, and create the file if it is missing.
    #[default]
    Create,
    /// Read and write a file that exists.
    Existing,
    /// As [`OpenMode::Existing`], but first reads the whole file, and refuses it if any block is damaged.
    Verified,
    /// Only read, beside a writer if there is one. Each transaction sees what that writer has synced by then.
    ///
    /// It never writes to the file, after a crash either. A file of version 1 is read into a temporary copy first.
    ReadOnly,
}

/// The options for opening a [`Database`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DatabaseBuilder {
    mode: OpenMode,
    cache_bytes: Option<u64>,
    reads: FileReads,
    key: Option<SecretKey>,
    cancel: CancelToken,
}

impl DatabaseBuilder {
    /// Whether the file may be created or written.
    pub fn mode(self, mode: OpenMode) -> Self {
        Self { mode, ..self }
    }

    /// The size of the block cache in bytes, which is charged to the budget. By default an eighth of the budget, and
    /// at most 2 MiB if that draws on a [host's pool](crate::MemoryPool).
    pub fn cache(self, bytes: u64) -> Self {
        Self { cache_bytes: Some(bytes), ..self }
    }

    /// How committed records are read from the file.
    pub fn reads(self, reads: FileReads) -> Self {
        Self { reads, ..self }
    }

    /// The key of an encrypted database. A file that is created is encrypted under it, with AES-256-GCM.
    ///
    /// Another key than the file's, or one for a file that is not encrypted, is [`WrongKey`](ErrorKind::WrongKey).
    pub fn key(self, key: SecretKey) -> Self {
        Self { key: Some(key), ..self }
    }

    /// The token that stops the upgrade or the copy of a file of version 1.
    pub fn cancel_token(self, cancel: CancelToken) -> Self {
        Self { cancel, ..self }
    }

    /// Opens the file. One with an unknown format or version is refused.
    pub fn open(&self, path: impl AsRef<Path>, budget: &Budget) -> Result<Database> {
        self.open_through(path.as_ref(), budget, &|file| Box::new(file))
    }

    /// As [`Database::temporary`], with this cache and these reads. The mode does not apply, and a key is refused.
    pub fn temporary(&self, budget: &Budget) -> Result<Database> {
        if self.key.is_some() {
            return Err(crate::Error::invalid("a temporary database takes no key: it is encrypted as spills are"));
        }
        Database::on(
            self.nameless(&budget.settings().temp_dir.join("(temporary database)"), budget)?,
            Provenance::Opened,
        )
    }

    pub(super) fn open_through(&self, path: &Path, budget: &Budget, through: Through<'_>) -> Result<Database> {
        let (engine, origin) = match self.mode {
            OpenMode::ReadOnly => self.open_reader(path, budget, through)?,
            _ => self.open_writer(path, self.setup(budget), through)?,
        };
        let database = Database::on(engine, origin)?;
        if self.mode == OpenMode::Verified {
            verify_frames(&database.shared.engine)?;
        }
        Ok(database)
    }

    fn setup<'a>(&'a self, budget: &'a Budget) -> Setup<'a> {
        let most_bytes = if budget.has_host() { MOST_POOLED_CACHE_BYTES } else { u64::MAX };
        let cache_bytes = self.cache_bytes.unwrap_or(most_bytes.min(budget.memory_limit_bytes() / 8));
        Setup { budget, cache_bytes, reads: self.reads, key: self.key.as_ref() }
    }

    /// An engine on a new file that has no name. Its errors give `path` as one.
    fn nameless(&self, path: &Path, budget: &Budget) -> Result<Arc<Engine>> {
        let file = unlinked_database_file(&budget.settings().temp_dir)?;
        let key = (budget.settings().encryption == Encryption::Aes256Gcm).then(SecretKey::generate).transpose()?;
        let setup = Setup { key: key.as_ref(), ..self.setup(budget) };
        Engine::create(OpenFile::new(file, path, Naming::Nameless, &|file| Box::new(file))?, setup)
    }

    fn open_writer(&self, path: &Path, setup: Setup<'_>, through: Through<'_>) -> Result<(Arc<Engine>, Provenance)> {
        let as_writer = |file| {
            let file = OpenFile::new(file, path, Naming::Named, through)?;
            match file.locks.become_writer().map_err(|error| file.failed("lock", error))? {
                true => Ok(file),
                false => Err(file.refusal(ErrorKind::Busy, "is already open for writing, in this process or another")),
            }
        };
        loop {
            if self.mode == OpenMode::Create {
                let created = NewFile::create(path, None).and_then(|(new_file, file)| {
                    let engine = Engine::create(as_writer(file)?, setup)?;
                    new_file.finish().map(|()| (engine, Provenance::Created))
                });
                if !created.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
                    return created;
                }
            }
            let access = if self.mode == OpenMode::Create { Access::WriteOrCreate } else { Access::Write };
            let file = as_writer(open_database_file(path, access)?)?;
            // The last writer may have removed or upgraded it before it let go.
            if FileIdentity::at(&file.absolute_path)? != file.identity {
                continue;
            }
            let engine = match read_beginning(&file, file.len()?)? {
                Beginning::Version1 => {
                    self.refuse_key_for_version_1(&file)?;
                    upgrade(&file, setup, through, &|| self.cancel.check())?;
                    continue;
                }
                Beginning::Headers(headers) if headers[0].edition == 0 => Engine::create(file, setup)?,
                Beginning::Headers(headers) => {
                    file.secure_name()?;
                    Engine::recover(file, &headers, setup)?
                }
            };
            return Ok((engine, Provenance::Opened));
        }
    }

    fn open_reader(&self, path: &Path, budget: &Budget, through: Through<'_>) -> Result<(Arc<Engine>, Provenance)> {
        let file = OpenFile::new(open_database_file(path, Access::Read)?, path, Naming::Named, through)?;
        if let Beginning::Headers(headers) = read_beginning(&file, file.len()?)? {
            let unlocked = unlock(&file, &headers, self.key.as_ref())?;
            return Ok((Engine::follow(file, unlocked, self.setup(budget))?, Provenance::Opened));
        }
        self.refuse_key_for_version_1(&file)?;
        let (absolute_path, engine) = (file.absolute_path.clone(), self.nameless(path, budget)?);
        // Each commit of version 1 changes the first bytes, and so does an upgrade.
        let first_bytes = move |path: &Path| {
            let mut bytes = [0; 512];
            open_database_file(path, Access::Read)
                .ok()
                .and_then(|file| crate::io::read_exact_at(&file, &mut bytes, 0).ok())
                .map(|()| bytes)
        };
        let before = first_bytes(&absolute_path);
        convert(&file, &engine, &|| self.cancel.check())?;
        let (builder, budget, path) = (self.clone(), budget.clone(), absolute_path.clone());
        let original = Original {
            has_changed: Box::new(move || first_bytes(&absolute_path).is_some_and(|now| Some(now) != before)),
            open_again: Box::new(move || builder.open_reader(&path, &budget, &|file| Box::new(file))),
            successor: Default::default(),
        };
        Ok((engine, Provenance::Converted(Box::new(original))))
    }

    fn refuse_key_for_version_1(&self, file: &OpenFile) -> Result<()> {
        unlock(file, &[Default::default()], self.key.as_ref()).map(drop)
    }
}
