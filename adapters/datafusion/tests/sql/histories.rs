//! Seeded random histories of schema changes, constraints and rows, against PostgreSQL, with reopenings.
//!
//! The statements draw on a few names without knowing which exist, so many fail, and must fail in both.

use fastrand::Rng;

use crate::postgres::{Server, Session};
use crate::support::{Answer, Client, Fixture, Rows};

const TABLES: [&str; 4] = ["a", "b", "c", "d"];
const VIEWS: [&str; 2] = ["v", "w"];
const COLUMNS: [&str; 5] = ["id", "p", "x", "y", "z"];
const REACTIONS: [&str; 5] = ["NO ACTION", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT"];
/// PostgreSQL alters no table whose deferred keys are still to check, even if they hold.
const OBJECT_IN_USE: &str = "55006";

struct Generator {
    rng: Rng,
    /// Constraints and indexes are named by number.
    names: u32,
}

impl Generator {
    fn pick(&mut self, options: &[&'static str]) -> &'static str {
        options[self.rng.usize(..options.len())]
    }

    /// The earlier names are likelier to exist.
    fn likely(&mut self, options: &[&'static str]) -> &'static str {
        options[self.rng.usize(..options.len()).min(self.rng.usize(..=options.len()))]
    }

    fn value(&mut self) -> String {
        if self.rng.u8(..8) == 0 { "NULL".to_owned() } else { self.rng.u8(..6).to_string() }
    }

    fn references(&mut self, columns: &str) -> String {
        let (parent, on_delete, on_update) = (self.likely(&TABLES), self.pick(&REACTIONS), self.pick(&REACTIONS));
        let timing = self.pick(&["", "", "DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED"]);
        format!("REFERENCES {parent} {columns} ON DELETE {on_delete} ON UPDATE {on_update} {timing}")
    }

    fn create(&mut self, table: &str) -> String {
        let id = self.pick(&["INT PRIMARY KEY", "BIGINT PRIMARY KEY", "INT UNIQUE", "DECIMAL(4, 0) PRIMARY KEY"]);
        let references =
            if self.rng.bool() && !id.starts_with("DEC") { self.references("(id)") } else { String::new() };
        let x = self.pick(&["", "NOT NULL", "DEFAULT 1", "CHECK (x < 5)", "UNIQUE"]);
        format!("CREATE TABLE {table} (id {id}, p INT DEFAULT 2 {references}, x INT {x})")
    }

    fn definition(&mut self) -> String {
        let (table, view, column, other) =
            (self.likely(&TABLES), self.pick(&VIEWS), self.likely(&COLUMNS), self.likely(&COLUMNS));
        let (cascade, value, late) = (self.pick(&["", "", "CASCADE"]), self.value(), self.pick(&["y", "z", "x"]));
        self.names += 1;
        let (name, earlier) = (self.names, self.rng.u32(self.names.saturating_sub(12)..self.names));
        let action = match self.rng.u8(..31) {
            0 | 1 => return self.create(table),
            2 => return format!("{} {table} {cascade}", self.pick(&["DROP TABLE", "TRUNCATE"])),
            3 => return format!("CREATE VIEW {view} AS SELECT * FROM {}", self.pick(&["a", "b", "v"])),
            4 => {
                return format!(
                    "CREATE VIEW {view} AS SELECT s.{column} AS id, t.{other} AS x FROM {table} s JOIN a t ON s.id = t.id"
                );
            }
            5 => return format!("DROP VIEW {view} {cascade}"),
            6 => {
                return format!(
                    "CREATE {} INDEX k{name} ON {table} (({column} + 1)) WHERE {other} > 2",
                    self.pick(&["", "UNIQUE"])
                );
            }
            7 => return format!("CREATE INDEX k{name} ON {table} ({column}, ({other} * 2))"),
            8 => return format!("DROP INDEX k{earlier}"),
            9 => format!("ADD COLUMN {late} INT {} DEFAULT {value}", self.pick(&["", "NOT NULL", "UNIQUE"])),
            10 => format!("ADD COLUMN {late} BIGINT GENERATED ALWAYS AS (id + 1) STORED"),
            11 => format!("ADD COLUMN {late} INT DEFAULT {value} {}", self.references("(id)")),
            12 => format!("DROP COLUMN {late} {cascade}"),
            13 => format!("RENAME COLUMN {column} TO {late}"),
            14 => format!("RENAME COLUMN {late} TO {column}"),
            15 => format!("RENAME TO {}", self.pick(&TABLES)),
            16 => format!("ALTER COLUMN {column} {} NOT NULL", self.pick(&["SET", "DROP"])),
            17 => format!("ALTER COLUMN {column} SET DEFAULT {value}"),
            18 => format!("ALTER COLUMN {column} TYPE {}", self.pick(&["BIGINT", "SMALLINT"])),
            19 => "ALTER COLUMN p TYPE INT USING p % 3".to_owned(),
            20 => format!("ADD CONSTRAINT k{name} CHECK ({column} <> {other} + {value})"),
            21 => format!("ADD CONSTRAINT k{name} UNIQUE ({})", self.pick(&["x", "y", "p, x"])),
            22 => format!("ADD CONSTRAINT k{name} FOREIGN KEY ({late}) {}", self.references("(id)")),
            23 => format!("ADD CONSTRAINT k{name} FOREIGN KEY (x, p) {}", self.references("(x, p)")),
            24 => format!("DROP CONSTRAINT {table}_{} {cascade}", self.pick(&["pkey", "p_fkey", "x_check", "id_key"])),
            25 => {
                return format!(
                    "CREATE TABLE {} (LIKE {table} INCLUDING DEFAULTS INCLUDING CONSTRAINTS)",
                    self.pick(&TABLES)
                );
            }
            26 => return format!("ALTER VIEW {view} RENAME COLUMN {column} TO {late}"),
            27 => {
                format!("ADD CONSTRAINT k{name} FOREIGN KEY (x, p) REFERENCES a (x, p) ON DELETE SET NULL ({column})")
            }
            28 => format!("ALTER CONSTRAINT {table}_p_fkey {}", self.pick(&["NOT DEFERRABLE", "INITIALLY DEFERRED"])),
            _ => format!("DROP CONSTRAINT k{earlier} {cascade}"),
        };
        format!("ALTER TABLE {table} {action}")
    }

    /// No update shifts keys, which PostgreSQL judges row by row.
    fn change(&mut self) -> String {
        let (table, column, [id, p, x]) = (self.likely(&TABLES), self.likely(&COLUMNS), [(); 3].map(|()| self.value()));
        let planned = self.pick(&["", "/* by the planner */"]);
        let sql = match self.rng.u8(..12) {
            0..4 => format!("INSERT INTO {table} VALUES ({id}, {p}, {x}) RETURNING *"),
            4 | 5 => format!(
                "INSERT INTO {table} (id, x) VALUES ({id}, {x}), ({p}, {id}) ON CONFLICT DO NOTHING RETURNING id"
            ),
            6 => format!(
                "INSERT INTO {table} (id, p, x) VALUES ({id}, NULL, {x}) ON CONFLICT (id) DO UPDATE SET p = {p} RETURNING *"
            ),
            7 | 8 => format!("UPDATE {table} SET {column} = {x} WHERE id = {id} RETURNING id"),
            9 => format!("DELETE FROM {table} WHERE {column} = {x} RETURNING id"),
            10 => format!("SELECT * FROM {table} WHERE {column} + 1 = {x} AND p > 2"),
            _ => format!("SELECT max({column}), min(id), count(*) FROM {table}"),
        };
        format!("{sql} {planned}")
    }
}

struct Pair<'a> {
    ours: Client,
    theirs: &'a mut Session,
    is_in_transaction: bool,
    history: Vec<String>,
}

fn sorted(mut rows: Rows) -> Rows {
    rows.sort();
    rows
}

impl Pair<'_> {
    /// Says whether the statement succeeded.
    fn run(&mut self, sql: &str) -> bool {
        let is_control = ["BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT"].iter().any(|word| sql.starts_with(word));
        // A failure would end PostgreSQL's transaction.
        let needs_savepoint = self.is_in_transaction && !is_control;
        if needs_savepoint {
            self.theirs.run("SAVEPOINT statement");
        }
        let expected = self.theirs.try_run(sql);
        if needs_savepoint && expected.is_err() {
            self.theirs.run("ROLLBACK TO statement");
        }
        if expected.as_ref().is_err_and(|failure| failure.code == OBJECT_IN_USE) {
            return false;
        }
        let answer = self.ours.try_run(sql);
        let text = |cell: &Option<String>| cell.clone().unwrap_or_else(|| "NULL".to_owned());
        let agrees = match (&answer, &expected) {
            (Ok(Answer::Rows(rows)), Ok(reply)) => {
                sorted(rows.clone()) == sorted(reply.rows.iter().map(|row| row.iter().map(text).collect()).collect())
            }
            (answer, expected) => answer.is_ok() == expected.is_ok(),
        };
        assert!(agrees, "{};\n{sql}\nours: {answer:?}\nPostgreSQL: {expected:?}", self.history.join(";\n"));
        self.history.extend((answer.is_ok() && !sql.starts_with("SELECT")).then(|| sql.to_owned()));
        answer.is_ok()
    }

    fn compare_all(&mut self) {
        for name in TABLES.iter().chain(&VIEWS) {
            self.run(&format!("SELECT * FROM {name}"));
        }
    }
}

fn run_history(seed: u64, theirs: &mut Session) -> u32 {
    theirs.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    let (mut fixture, mut generator, mut successes) =
        (Fixture::new(), Generator { rng: Rng::with_seed(seed), names: 0 }, 0);
    let mut history = vec![format!("-- seed {seed}")];
    for round in 0..3 {
        let mut pair = Pair { ours: fixture.connect(), theirs, is_in_transaction: false, history };
        for table in TABLES.iter().take(if round == 0 { 3 } else { 0 }) {
            pair.run(&generator.create(table));
        }
        for _ in 0..70 {
            let sql = match generator.rng.u8(..20) {
                0 if !pair.is_in_transaction => "BEGIN".to_owned(),
                0 | 1 if pair.is_in_transaction => {
                    generator.pick(&["COMMIT", "COMMIT", "ROLLBACK", "SAVEPOINT s", "ROLLBACK TO s"]).to_owned()
                }
                0..8 => generator.definition(),
                _ => generator.change(),
            };
            let has_succeeded = pair.run(&sql);
            successes += u32::from(has_succeeded);
            match &*sql {
                "BEGIN" => pair.is_in_transaction = pair.run("SAVEPOINT s"),
                "COMMIT" | "ROLLBACK" => pair.is_in_transaction = false,
                _ if has_succeeded && generator.rng.u8(..4) == 0 => pair.compare_all(),
                _ => {}
            }
        }
        if std::mem::take(&mut pair.is_in_transaction) {
            pair.run("COMMIT");
        }
        pair.compare_all();
        history = pair.history;
        drop(pair.ours);
        fixture = fixture.reopened();
    }
    fixture.database().check().unwrap();
    restore_schema(&mut fixture.connect(), theirs);
    successes
}

/// The definitions, as SQL, make the same definitions here, and PostgreSQL takes them.
fn restore_schema(original: &mut Client, theirs: &mut Session) {
    let (script, copy) = (original.schema_script(), Fixture::new());
    let mut client = copy.connect();
    theirs.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    for sql in script.before_rows.iter().chain(&script.after_rows) {
        client.run(sql);
        theirs.run(sql);
    }
    assert_eq!(client.schema_script(), script);
}

#[test]
fn random_histories_agree_with_postgresql() {
    let server = Server::start();
    let (mut theirs, seeds) = (server.connect(), crate::differential::seeds(0..6));
    let successes = seeds.clone().map(|seed| run_history(seed, &mut theirs)).sum::<u32>();
    assert!(successes as usize > seeds.count() * 40, "{successes}");
}

/// Each line is a statement. One that ends in `-- fails` must do so, and all others succeed.
#[test]
fn what_migrations_usually_say_agrees_with_postgresql() {
    let (server, fixture) = (Server::start(), Fixture::new());
    let mut theirs = server.connect();
    let mut pair = Pair { ours: fixture.connect(), theirs: &mut theirs, is_in_transaction: false, history: Vec::new() };
    for line in include_str!("migrations.sql").lines().filter(|line| !line.is_empty()) {
        let sql = line.trim_end_matches(" -- fails");
        assert_eq!(pair.run(sql), sql == line, "{line}");
    }
    restore_schema(&mut fixture.connect(), &mut theirs);
}

#[test]
fn awkward_definitions_are_restored_here_and_in_postgresql() {
    let (server, fixture) = (Server::start(), Fixture::new());
    let mut client = fixture.connect();
    for sql in [
        r#"CREATE TABLE "a ""b"" 'c'" ("select" SERIAL PRIMARY KEY, "x""""y" TEXT DEFAULT 'it''''s \' CHECK ("x""""y" <> ';'), "Ü" INT DEFAULT -1 + 2)"#,
        r#"CREATE TABLE "user" (id BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 5 INCREMENT BY 2), "order" INT REFERENCES "a ""b"" 'c'" MATCH FULL,
           made TIMESTAMPTZ NOT NULL DEFAULT now(), price NUMERIC(8, 2), taxed NUMERIC GENERATED ALWAYS AS (price * 1.2) STORED,
           tag VARCHAR(5), u UUID DEFAULT gen_random_uuid(), bytes BYTEA, CONSTRAINT k UNIQUE NULLS NOT DISTINCT (tag))"#,
        r#"CREATE UNIQUE INDEX ON "user" (lower(tag), id) WHERE price > 0"#,
        r#"ALTER TABLE "user" ADD CHECK (price < 100) NOT VALID"#,
        r#"CREATE VIEW z AS SELECT * FROM "a ""b"" 'c'""#,
        r#"CREATE VIEW "a view" AS SELECT count(*), 'x''''y' AS "table" FROM z"#,
        r#"ALTER TABLE "a ""b"" 'c'" RENAME COLUMN "Ü" TO "left""#,
        r#"INSERT INTO "a ""b"" 'c'" DEFAULT VALUES"#,
        "CREATE SEQUENCE down INCREMENT BY -3 CYCLE",
    ] {
        client.run(sql);
    }
    let mut theirs = server.connect();
    restore_schema(&mut client, &mut theirs);
    let row = theirs.run(r#"INSERT INTO "a ""b"" 'c'" DEFAULT VALUES RETURNING *"#).rows.remove(0);
    assert_eq!(Vec::from_iter(row.into_iter().flatten()), ["2", r"it''s \", "1"]);

    let shown = client.rows(r#"SHOW CREATE TABLE "user""#).remove(0).remove(1);
    theirs.run(r#"DROP TABLE "user""#);
    theirs.run(shown.trim_end_matches(';'));
    assert_eq!(theirs.run(r#"INSERT INTO "user" (price) VALUES (10) RETURNING id"#).rows, [[Some("5".to_owned())]]);
}
