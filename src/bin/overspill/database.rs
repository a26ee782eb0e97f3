//! Opening the database that a command names, and committing to it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use overspill::command::key::KeyArgs;
use overspill::{CancelToken, Collection, Database, ErrorKind, Keyspace, OpenMode, Transaction};

use crate::budget::BudgetArgs;
use crate::failure::{Failure, Result, interrupt};
use crate::names::unknown;
use crate::output::Progress;

#[derive(clap::Args)]
pub struct DatabaseArgs {
    /// The database file
    #[arg(value_name = "DB", value_parser = database_path())]
    pub path: PathBuf,
    #[command(flatten)]
    pub key: KeyArgs,
    #[command(flatten)]
    pub budget: BudgetArgs,
}

/// Refuses `-`, which elsewhere is a stream.
pub fn database_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path == Path::new("-") {
        true => Err("a database must be a file, and cannot go through a pipe; for a file named -, write ./-"),
        false => Ok(path),
    })
}

impl DatabaseArgs {
    /// For work that takes no cancel token. Once the file is open, Ctrl-C ends the process.
    pub fn open(&self, mode: OpenMode) -> Result<Database> {
        match mode {
            OpenMode::ReadOnly => self.open_with(mode, CancelToken::new()),
            // An upgrade has a draft to remove.
            _ => interrupt::only_during(|cancel| self.open_with(mode, cancel)),
        }
    }

    /// The token stops the upgrade or the copy of a file of version 1.
    pub fn open_with(&self, mode: OpenMode, cancel: CancelToken) -> Result<Database> {
        self.key.open(Database::builder().mode(mode).cancel_token(cancel), &self.path, &self.budget.build()?)
    }

    /// The last commit, whoever is writing.
    pub fn read(&self) -> Result<Transaction> {
        Ok(self.open(OpenMode::ReadOnly)?.begin()?)
    }

    /// Runs `work` in a transaction that Ctrl-C cancels, and commits it.
    pub fn write<T>(&self, mode: OpenMode, work: impl FnOnce(&mut Writing) -> Result<T>) -> Result<T> {
        let cancel = interrupt::cancel_token()?;
        let database = self.open_with(mode, cancel.clone())?;
        let written = Writing::begin(database.clone(), cancel).and_then(|mut writing| {
            let outcome = work(&mut writing);
            // Ctrl-C also ends the program that feeds a pipe, which then looks like a complete or a cut input.
            let outcome = interrupt::check().and(outcome)?;
            writing.commit()?;
            Ok(outcome)
        });
        written.inspect_err(|_| _ = database.remove_if_unused())
    }

    /// Like [`write`](Self::write), but commits and upgrades nothing. A missing database is stood in for by a temporary one.
    pub fn rehearse<T>(&self, work: impl FnOnce(&mut Writing) -> Result<T>) -> Result<T> {
        let cancel = interrupt::cancel_token()?;
        if is_of_version_1(&self.path) {
            // Opening it for writing would upgrade it.
            let scratch = tempfile::tempdir_in(self.budget.temp_dir.clone().unwrap_or_else(std::env::temp_dir))
                .map_err(|error| Failure::new(format_args!("could not make a temporary folder: {error}")))?;
            let copy = scratch.path().join("db");
            self.open_with(OpenMode::ReadOnly, cancel.clone())?.backup_with_cancel_token(&copy, &cancel)?;
            return work(&mut Writing::begin(Database::open(copy, &self.budget.build()?)?, cancel)?);
        }
        if self.path.exists() {
            return work(&mut Writing::begin(self.open_with(OpenMode::Existing, cancel.clone())?, cancel)?);
        }
        if self.path.parent().is_some_and(|folder| folder != "" && !folder.is_dir()) {
            return Err(Failure::new(format_args!("could not create {}: no such folder", self.path.display())));
        }
        // A key that would stop the real run stops this one.
        self.key.read()?;
        work(&mut Writing::begin(Database::temporary(&self.budget.build()?)?, cancel)?)
    }
}

fn is_of_version_1(path: &Path) -> bool {
    let mut start = [0; 5];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"redb\x1a"
}

/// A transaction that is to be committed.
pub struct Writing {
    pub transaction: Transaction,
    pub database: Database,
    /// Set by work that takes long enough to need a bar. The commit carries it on.
    pub progress: Option<Progress>,
}

impl Writing {
    fn begin(database: Database, cancel: CancelToken) -> Result<Self> {
        let mut transaction = database.begin()?;
        transaction.set_cancel_token(cancel);
        Ok(Self { transaction, database, progress: None })
    }

    fn commit(self) -> overspill::Result<()> {
        let Some(bar) = self.progress else { return self.transaction.commit().map(drop) };
        bar.phase("Committing", Some(1));
        self.transaction.commit_with_progress(|progress| bar.advance(progress.done(), progress.total())).map(drop)
    }
}

pub fn find_collection(transaction: &Transaction, name: &str) -> Result<Collection> {
    transaction
        .collection(name)
        .or_else(|error| Err(with_near_names(error, "collection", name, transaction.collection_names()?)))
}

pub fn find_keyspace(transaction: &Transaction, name: &str) -> Result<Keyspace> {
    transaction
        .keyspace(name)
        .or_else(|error| Err(with_near_names(error, "keyspace", name, transaction.keyspace_names()?)))
}

fn with_near_names(error: overspill::Error, what: &str, name: &str, names: Vec<String>) -> Failure {
    if error.kind() == ErrorKind::NotFound { unknown(what, name, names) } else { error.into() }
}

pub fn file_bytes(path: &Path) -> Result<u64> {
    Ok(path.metadata().map_err(|error| Failure::new(error).at(path.display()))?.len())
}
