//! Opening the database that a command names, and committing to it.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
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
    pub fn open(&self, mode: OpenMode) -> Result<Database> {
        Ok(Database::builder().mode(mode).open(&self.path, &self.budget.build()?)?)
    }

    /// The last commit, whoever is writing.
    pub fn read(&self) -> Result<Transaction> {
        Ok(self.open(OpenMode::ReadOnly)?.begin()?)
    }

    /// Runs `work` in a transaction that Ctrl-C cancels, and commits it.
    pub fn write<T>(&self, mode: OpenMode, work: impl FnOnce(&mut Writing) -> Result<T>) -> Result<T> {
        let cancel = interrupt::cancel_token()?;
        let database = self.open(mode)?;
        let written = Writing::begin(database.clone(), cancel).and_then(|mut writing| {
            let outcome = work(&mut writing);
            // Ctrl-C also ends the program that feeds a pipe, which then looks like a complete or a cut input.
            let outcome = interrupt::check().and(outcome)?;
            writing.commit()?;
            Ok(outcome)
        });
        written.inspect_err(|_| _ = database.remove_if_unused())
    }

    /// Like [`write`](Self::write), but commits nothing. A missing database is stood in for by a temporary one.
    pub fn rehearse<T>(&self, work: impl FnOnce(&mut Writing) -> Result<T>) -> Result<T> {
        let cancel = interrupt::cancel_token()?;
        if self.path.exists() {
            return work(&mut Writing::begin(self.open(OpenMode::Existing)?, cancel)?);
        }
        if self.path.parent().is_some_and(|folder| folder != "" && !folder.is_dir()) {
            return Err(Failure::new(format_args!("could not create {}: no such folder", self.path.display())));
        }
        let budget = self.budget.build()?;
        let scratch = tempfile::tempdir_in(self.budget.temp_dir.clone().unwrap_or_else(std::env::temp_dir))
            .map_err(|error| Failure::new(format_args!("could not make a temporary folder: {error}")))?;
        work(&mut Writing::begin(Database::open(scratch.path().join("db"), &budget)?, cancel)?)
    }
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
