//! A database in a temporary folder, and a connection that blocks.

use std::path::PathBuf;
use std::sync::LazyLock;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use datafusion_overspill::{Connection, Engine, Output, SchemaScript};
use overspill::{Budget, Database};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub const MIB: u64 = 1 << 20;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Where a transaction's rows are when the next statement reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staging {
    InMemory,
    /// Batches are tiny too, so that a few rows cross their bounds.
    Spilled,
}

pub struct Fixture {
    pub engine: Engine,
    pub dir: TempDir,
    staging: Staging,
}

impl Fixture {
    pub fn new() -> Self {
        Self::staging(Staging::InMemory)
    }

    pub fn staging(staging: Staging) -> Self {
        Self { staging, ..Self::with_memory(64 * MIB) }
    }

    pub fn with_memory(bytes: u64) -> Self {
        Self::on(&Budget::builder().memory(bytes).build().unwrap())
    }

    pub fn on(budget: &Budget) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let engine = Engine::new(Database::open(dir.path().join("test.db"), budget).unwrap()).unwrap();
        Self { engine, dir, staging: Staging::InMemory }
    }

    /// Every connection must have been dropped.
    pub fn reopened(self) -> Self {
        let (budget, path) = (self.budget().clone(), self.database().path().to_owned());
        drop(self.engine);
        Self { engine: Engine::new(Database::open(path, &budget).unwrap()).unwrap(), ..self }
    }

    pub fn database(&self) -> &Database {
        self.engine.database()
    }

    pub fn budget(&self) -> &Budget {
        self.database().budget()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn connect(&self) -> Client {
        let spilled = (self.staging == Staging::Spilled).then(|| self.budget().clone());
        let mut client = Client { connection: self.engine.connect(), spilled };
        if self.staging == Staging::Spilled {
            client.run("SET datafusion.execution.batch_size = 3");
        }
        client
    }
}

pub type Rows = Vec<Vec<String>>;

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Rows(Rows),
    Changed(u64),
    Done,
}

pub struct Client {
    pub connection: Connection,
    spilled: Option<Budget>,
}

impl Client {
    pub fn of(engine: &Engine) -> Self {
        Self { connection: engine.connect(), spilled: None }
    }

    pub fn schema_script(&mut self) -> SchemaScript {
        RUNTIME.block_on(self.connection.schema_script()).unwrap()
    }

    /// Moves the transaction's rows to disk, if that is how this client stages them.
    pub fn spill(&self) {
        self.spilled.iter().for_each(|budget| budget.trim().unwrap());
    }

    pub fn try_run(&mut self, sql: &str) -> Result<Answer> {
        self.spill();
        RUNTIME.block_on(async {
            Ok(match self.connection.execute(sql).await? {
                Output::Changed(rows) => Answer::Changed(rows),
                Output::Done => Answer::Done,
                rows => Answer::Rows(texts(&rows.collect().await?)),
            })
        })
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) -> Answer {
        match self.try_run(sql) {
            Ok(answer) => answer,
            Err(error) => panic!("{sql}\n{error}"),
        }
    }

    /// No statement has a semicolon of its own.
    #[track_caller]
    pub fn run_all(&mut self, script: &str) {
        for sql in script.split(';') {
            self.run(sql);
        }
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Rows {
        match self.run(sql) {
            Answer::Rows(rows) => rows,
            other => panic!("{sql} gave {other:?}"),
        }
    }

    /// Cells with a space between them, and rows with a comma.
    #[track_caller]
    pub fn text(&mut self, sql: &str) -> String {
        Vec::from_iter(self.rows(sql).iter().map(|row| row.join(" "))).join(", ")
    }
}

pub fn texts(batches: &[RecordBatch]) -> Rows {
    let (options, mut rows) = (FormatOptions::new().with_null("NULL"), Vec::new());
    for batch in batches {
        let columns = Vec::from_iter(batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()));
        rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|c| c.value(row).to_string()).collect()));
    }
    rows
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
