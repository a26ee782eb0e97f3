//! Files, in and out.

mod copy_from;
mod read;
mod write;

use std::fs;

use crate::support::{Answer, Client, Fixture, assert_has};

/// Statements name the fixture's folder as `~`.
struct Files {
    fixture: Fixture,
    client: Client,
}

impl Files {
    fn new(files: &[(&str, &[u8])]) -> Self {
        let fixture = Fixture::new();
        for (name, bytes) in files {
            fs::create_dir_all(fixture.path(name).parent().unwrap()).unwrap();
            fs::write(fixture.path(name), bytes).unwrap();
        }
        Self { client: fixture.connect(), fixture }
    }

    fn placed(&self, sql: &str) -> String {
        sql.replace('~', self.fixture.dir.path().to_str().unwrap())
    }

    #[track_caller]
    fn run(&mut self, sql: &str) {
        self.client.run(&self.placed(sql));
    }

    #[track_caller]
    fn text(&mut self, sql: &str) -> String {
        self.client.text(&self.placed(sql))
    }

    #[track_caller]
    fn refuses(&mut self, sql: &str, cause: &str) {
        assert_has(self.client.try_run(&self.placed(sql)).expect_err(sql), cause);
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.fixture.path(name)).unwrap()
    }
}

fn names(fixture: &Fixture, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(fixture.path(folder)).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn rows_come_back_from_parquet_and_csv_as_they_went() {
    let fixture = Fixture::new();
    let (mut client, dir) = (fixture.connect(), fixture.dir.path().display());
    client.run_all(
        "BEGIN; CREATE TABLE t (id BIGINT PRIMARY KEY, name TEXT, price DECIMAL(9, 2), day DATE);
         INSERT INTO t VALUES (1, 'a,\n\"b\"', 1.25, '2024-02-29'), (2, NULL, NULL, NULL)",
    );
    for name in ["t.parquet", "t.csv", "a b#%41.parquet"] {
        assert_eq!(client.run(&format!("COPY t TO '{dir}/{name}'")), Answer::Changed(2));
        assert!(fixture.path(name).is_file());
        client.run(&format!("CREATE OR REPLACE TABLE back AS SELECT * FROM '{dir}/{name}'"));
        assert_eq!(client.rows("SELECT * FROM back ORDER BY id"), client.rows("SELECT * FROM t ORDER BY id"));
    }
}

#[test]
fn an_external_table_sees_new_files_and_takes_no_change() {
    let fixture = Fixture::new();
    let (mut client, dir) = (fixture.connect(), fixture.dir.path().display());
    let copy = format!("COPY (SELECT 1 AS n) TO '{dir}/parts/' STORED AS PARQUET");
    client.run_all(&format!("{copy}; CREATE EXTERNAL TABLE parts STORED AS PARQUET LOCATION '{dir}/parts/'"));
    assert_eq!(client.text("SELECT sum(n) FROM parts"), "1");
    client.run(&format!("{copy} OPTIONS (append true)"));
    assert_eq!(client.text("SELECT sum(n) FROM parts"), "2");
    assert_has(client.try_run("INSERT INTO parts VALUES (3)").unwrap_err(), "is an external table");
    client.run("DROP TABLE parts");
    assert_eq!(names(&fixture, "parts").len(), 2);
}

#[test]
fn a_copy_that_fails_leaves_what_was_there() {
    let fixture = Fixture::new();
    let (mut client, dir) = (fixture.connect(), fixture.dir.path().display());
    for name in ["old.csv", "old.parquet"] {
        fs::write(fixture.path(name), "precious").unwrap();
        let copy = format!("COPY (SELECT 1 / (value - 50000) FROM generate_series(1, 60000)) TO '{dir}/{name}'");
        assert_has(client.try_run(&copy).unwrap_err(), "Divide by zero");
        assert_eq!(fs::read(fixture.path(name)).unwrap(), b"precious");
    }
    let over_database = format!("COPY (SELECT 1) TO '{dir}/./test.db' STORED AS CSV");
    assert_has(client.try_run(&over_database).unwrap_err(), "would overwrite the database");
    assert_has(client.try_run(&format!("COPY (SELECT 1) TO '{dir}/a*.csv'")).unwrap_err(), "a pattern");
    assert_eq!(names(&fixture, ""), ["old.csv", "old.parquet", "test.db"]);
}

#[test]
fn a_value_that_names_a_partition_stays_inside_its_folder() {
    let fixture = Fixture::new();
    let (mut client, dir) = (fixture.connect(), fixture.dir.path().display());
    client.run(&format!("COPY (SELECT '/../../x' AS k, 1 AS n) TO '{dir}/out/' STORED AS CSV PARTITIONED BY (k)"));
    assert_eq!(names(&fixture, ""), ["out", "test.db"]);
    assert_eq!(names(&fixture, "out"), ["k=%2F..%2F..%2Fx"]);
}

#[cfg(unix)]
#[test]
fn a_copy_keeps_the_link_and_the_permissions_of_what_it_replaces() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let fixture = Fixture::new();
    let (private, link) = (fixture.path("private"), fixture.path("link.csv"));
    fs::write(&private, "old").unwrap();
    fs::set_permissions(&private, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&private, &link).unwrap();
    fixture.connect().run(&format!("COPY (SELECT 1 AS n) TO '{}'", link.display()));
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&private).unwrap(), "n\n1\n");
    assert_eq!(private.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
