//! Copying the live records of one commit to a new file.

use std::path::Path;

use crate::budget::CancelToken;
use crate::database::engine::Engine;
use crate::database::engine::liveness::Liveness;
use crate::database::engine::open::Setup;
use crate::database::file::area::FileReads;
use crate::database::file::keys::SecretKey;
use crate::database::file::opened::{Naming, OpenFile};
use crate::error::Result;
use crate::io::NewFile;
use crate::records::{Density, OldDeletions, Sources};

#[derive(Clone, Debug, Default)]
enum Protection {
    #[default]
    Same,
    Key(SecretKey),
    Plain,
}

/// The options of [`Database::backup_with`](crate::Database::backup_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BackupOptions {
    protection: Protection,
    cancel: CancelToken,
}

impl BackupOptions {
    /// The copy is under the database's key if it has one, and cannot be cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Encrypts the copy under this key, whether or not the database is encrypted.
    pub fn key(self, key: SecretKey) -> Self {
        Self { protection: Protection::Key(key), ..self }
    }

    /// Leaves the copy unencrypted.
    pub fn without_key(self) -> Self {
        Self { protection: Protection::Plain, ..self }
    }

    /// The token is heeded until the final sync.
    pub fn cancel_token(self, cancel: CancelToken) -> Self {
        Self { cancel, ..self }
    }
}

/// `own_key` is that of the source, whose permissions the copy gets from `model`.
pub(super) fn copy(
    source: &Engine,
    (own_key, model): (Option<SecretKey>, Option<&Path>),
    path: &Path,
    options: BackupOptions,
) -> Result<()> {
    let key = match options.protection {
        Protection::Same => own_key,
        Protection::Key(key) => Some(key),
        Protection::Plain => None,
    };
    let ((version, _pin), (new_file, file)) = (source.begin()?, NewFile::create(path, model)?);
    let setup = Setup { budget: source.budget(), cache_bytes: 0, reads: FileReads::Plain, key: key.as_ref() };
    let target = Engine::create(OpenFile::new(file, path, Naming::Draft, &|file| Box::new(file))?, setup)?;
    let layers = version.layers();
    let (sources, liveness) = (Sources::all_of(&layers, source.budget()), Liveness::new(&layers));
    let (contents, size) = ((version.commit, version.counters), (layers.stored_bytes(), Density::Compressed));
    target.fill(contents, size, &|| options.cancel.check(), |writer| {
        for space in sources.spaces()? {
            if !liveness.is_dead(space)? {
                writer.copy(&sources, space, OldDeletions::Dropped)?;
            }
        }
        Ok(())
    })?;
    target.finish_draft().and_then(|()| new_file.finish())
}
