//! Runs the sqllogictest scripts in `scripts/`, each in memory and with a spill before every statement.

use datafusion::error::DataFusionError;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::support::{Answer, Client, Fixture, Staging};

impl DB for Client {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        // The runner has an executor of its own, inside which no other may block.
        let answer = std::thread::scope(|scope| scope.spawn(|| self.try_run(sql)).join().unwrap());
        Ok(match answer? {
            Answer::Rows(rows) => DBOutput::Rows { types: Vec::new(), rows },
            Answer::Changed(rows) => DBOutput::StatementComplete(rows),
            Answer::Done => DBOutput::StatementComplete(0),
        })
    }
}

fn run(name: &str) {
    for staging in [Staging::InMemory, Staging::Spilled] {
        let fixture = Fixture::staging(staging);
        let connect = || std::thread::scope(|scope| scope.spawn(|| fixture.connect()).join().unwrap());
        let mut runner = Runner::new(|| std::future::ready(Ok(connect())));
        let records = sqllogictest::parse_file(format!("{}/tests/sql/scripts/{name}.slt", env!("CARGO_MANIFEST_DIR")));
        let failures = records.unwrap().into_iter().filter_map(|record| runner.run(record).err());
        let failures = Vec::from_iter(failures.map(|error| error.to_string()));
        assert!(failures.is_empty(), "{staging:?}:\n{}", failures.join("\n"));
        fixture.database().check().unwrap();
    }
}

macro_rules! scripts {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            run(stringify!($name));
        }
    )*};
}

scripts!(computed_indexes, foreign_keys, migrations, prepared, returning, sequences, temporary, views);
scripts!(functions, queries, repeats);
scripts!(changes, constraints, indexes, isolation, merge, tables, transactions, types, unsupported, upserts);
