//! Dumps: pg_dump's into us, and ours into us and into PostgreSQL.

use std::process::Command;

use super::run::Folder;
use crate::postgres::Server;
use crate::support::assert_has;

/// With names and texts that would break a careless dump.
const SHOP: &str = r#"
CREATE TABLE customers (id INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name TEXT NOT NULL UNIQUE, boss INT REFERENCES customers);
CREATE TABLE "or""der; -- s" (
    id SERIAL PRIMARY KEY, customer INT REFERENCES customers ON DELETE CASCADE, "select" VARCHAR(40) DEFAULT 'it''s',
    price NUMERIC(9, 2) CHECK (price >= 0), twice NUMERIC(10, 2) GENERATED ALWAYS AS (price * 2) STORED,
    ratio DOUBLE PRECISION, paid BOOLEAN, day DATE, at TIMESTAMPTZ, bytes BYTEA, code UUID, big BIGINT);
CREATE INDEX by_day ON "or""der; -- s" (day);
CREATE VIEW names AS SELECT id, name FROM customers WHERE id > 1;
INSERT INTO customers (name, boss) VALUES (E'a\tb\r\n\\.\n.quit', 3), ('', NULL), ('\N '' $$ :x 東京', 1), ('gone', NULL);
DELETE FROM customers WHERE name = 'gone';
INSERT INTO "or""der; -- s" (customer, price, ratio, paid, day, at, bytes, code, big) VALUES
    (1, 1.25, 'NaN', true, '1500-01-01', '2024-03-01 22:00:00.5-05', '\x005c27', '0b7e6a52-91c4-4d0f-8a3e-5f21c7d9e4ab', -9223372036854775808),
    (3, NULL, 0.30000000000000004, NULL, NULL, NULL, '', NULL, NULL), (NULL, 0, '-Infinity', false, NULL, NULL, NULL, NULL, 0);
"#;

/// One text for each row, alike in both systems. The first two statements draw the next IDs.
const PROBES: [&str; 5] = [
    "INSERT INTO customers (name) VALUES ('new') RETURNING CAST(id AS TEXT) AS line",
    r#"INSERT INTO "or""der; -- s" (price) VALUES (2) RETURNING CAST(id AS TEXT) AS line"#,
    "SELECT concat(id, '|', encode(CAST(replace(name, '\\', '\\\\') AS BYTEA), 'hex'), '|', boss) AS line FROM customers ORDER BY id",
    r#"SELECT concat(id, '|', customer, '|', "select", '|', CAST(price AS TEXT), '|', CAST(twice AS TEXT), '|', CAST(ratio AS TEXT),
        '|', CAST(paid AS TEXT), '|', CAST(day AS TEXT), '|', CAST(at AT TIME ZONE 'UTC' AS TEXT), '|', encode(bytes, 'hex'), '|',
        CAST(code AS TEXT), '|', big) AS line FROM "or""der; -- s" ORDER BY id"#,
    "SELECT CAST(count(*) AS TEXT) AS line FROM names",
];

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn psql(server: &Server, folder: &Folder, script: &str) -> String {
    folder.write("psql.sql", script);
    let script = std::fs::File::open(folder.path("psql.sql")).unwrap();
    output(server.program("psql").args(["-X", "-q", "-At", "-v", "ON_ERROR_STOP=1"]).stdin(script))
}

/// Also checks that the keys and checks are enforced.
#[track_caller]
fn probed(folder: &Folder) -> String {
    let lines = PROBES.map(|probe| output(&mut folder.command(&["-c", probe])).replacen("line\n", "", 1));
    folder.sql(r#"INSERT INTO "or""der; -- s" (customer) VALUES (77)"#).fails("77");
    folder.sql(r#"INSERT INTO "or""der; -- s" (price) VALUES (-1)"#).fails("check");
    folder.sql("INSERT INTO customers (name) VALUES ('')").fails("duplicate key");
    lines.concat()
}

#[test]
fn what_pg_dump_writes_loads_as_it_is() {
    let (server, scratch) = (Server::start(), Folder::new());
    psql(
        &server,
        &scratch,
        &format!("{SHOP} COMMENT ON TABLE customers IS 'a; b'; GRANT SELECT ON customers TO PUBLIC;"),
    );
    let forms = [
        &[][..],
        &["--inserts"],
        &["--column-inserts", "--no-owner", "--clean", "--if-exists"],
        &["--inserts", "--rows-per-insert=2"],
        &["--quote-all-identifiers", "--use-set-session-authorization"],
    ];
    let dumps = forms.map(|flags| output(server.program("pg_dump").args(flags)));
    let expected = psql(&server, &scratch, &PROBES.join(";\n"));
    for dump in &dumps {
        let folder = Folder::new();
        folder.piped(dump, &[]).prints("");
        assert_eq!(probed(&folder), expected);
    }
    let cut = &dumps[0][..dumps[0].find("\n\\.\n").unwrap() + 1];
    Folder::new().piped(cut, &[]).fails("the dump is cut short");
}

#[test]
fn a_tuned_schema_goes_from_postgresql_to_us_and_back() {
    let probes = [
        r#"INSERT INTO "Users" (email) VALUES ('c@z') RETURNING concat_ws('|', id, status, code::TEXT, doc, rank, trial::TEXT) AS line"#,
        r#"INSERT INTO "order" (price, count) VALUES (2.25, 2) RETURNING concat_ws('|', id, k, total::TEXT) AS line"#,
        r#"SELECT concat_ws('|', id, "x.y", "é ü", text, date::TEXT, "a""b", "a'b") AS line FROM "a.b""#,
        "SELECT concat_ws('|', id, n, sum::TEXT, string_agg) AS line FROM totals ORDER BY id",
        r#"SELECT concat_ws('|', state, recent::TEXT, "substring", "position", "left", row_number, max) AS line FROM shown ORDER BY id"#,
        "SELECT n::TEXT AS line FROM counted ORDER BY n",
        "SELECT concat_ws('|', id, state, a, g) AS line FROM joined ORDER BY id",
    ];
    let refused =
        ["email) VALUES ('A@X'", "email, code) VALUES ('d@z', 'a'", r#"email, "Full Name") VALUES ('d@z', 'xy'"#];
    let (server, scratch) = (Server::start(), Folder::new());
    psql(&server, &scratch, include_str!("tuned.sql"));
    let forms = [&[][..], &["--quote-all-identifiers", "--inserts", "--clean", "--if-exists"]];
    let dumps = forms.map(|flags| output(server.program("pg_dump").args(flags)));
    let expected = psql(&server, &scratch, &probes.join(";\n"));
    for dump in &dumps {
        let folder = Folder::new();
        folder.piped(dump, &[]).prints("");
        let ours = output(&mut folder.command(&["-c", ".dump"]));
        assert_eq!(output(&mut folder.command(&["-c", &probes.join(";")])).replace("line\n", ""), expected);
        for row in refused {
            folder.sql(&format!(r#"INSERT INTO "Users" ({row})"#)).fails("against");
        }
        folder.sql(r#"DROP SEQUENCE "Odd ""Seq""#).fails("depends on");
        let back = format!("DROP SCHEMA public CASCADE; CREATE SCHEMA public;\n{ours}");
        psql(&server, &scratch, &back);
        assert_eq!(psql(&server, &scratch, &probes.join(";\n")), expected);
    }
}

#[test]
fn our_dump_restores_here_and_in_postgresql() {
    let (server, original, restored) = (Server::start(), Folder::new(), Folder::new());
    original.piped(SHOP, &[]).prints("");
    let dump = output(&mut original.command(&["-c", ".dump"]));
    restored.piped(&dump, &[]).prints("");
    assert_eq!(output(&mut restored.command(&["-c", ".dump"])), dump);
    psql(&server, &original, &dump);
    let expected = probed(&original);
    assert_eq!(probed(&restored), expected);
    assert_eq!(psql(&server, &original, &PROBES.join(";\n")), expected);

    let cut = Folder::new();
    cut.piped(dump.rsplit_once("COMMIT;").unwrap().0, &[]).fails("the dump is cut short");
    cut.sql(".tables").prints("name,type\n");
}

#[test]
fn an_older_dump_loads_and_a_setting_that_would_change_its_data_stops_it() {
    let old = "SET default_with_oids = false;\nSET search_path = public, pg_catalog;\n\
        CREATE EXTENSION IF NOT EXISTS plpgsql WITH SCHEMA pg_catalog;\nCOMMENT ON EXTENSION plpgsql IS 'PL/pgSQL';\n\
        CREATE TABLE t (id integer NOT NULL);\nALTER TABLE public.t OWNER TO \"o'x\";\n\
        CREATE SEQUENCE t_id_seq START WITH 1 INCREMENT BY 1 NO MINVALUE NO MAXVALUE CACHE 1;\nALTER TABLE t_id_seq OWNER TO x;\n\
        ALTER SEQUENCE t_id_seq OWNED BY t.id;\nALTER TABLE ONLY t ALTER COLUMN id SET DEFAULT nextval('t_id_seq'::regclass);\n\
        COPY t (id) FROM stdin;\n7\n\\.\nSELECT pg_catalog.setval('t_id_seq', 7, true);\nREVOKE ALL ON SCHEMA public FROM PUBLIC;\n";
    let folder = Folder::new();
    assert_has(folder.piped(old, &[]).err, "GRANT and REVOKE have no effect");
    folder.sql("INSERT INTO t DEFAULT VALUES RETURNING id").prints("id\n8\n");
    for setting in ["standard_conforming_strings = off", "client_encoding = 'LATIN1'", "search_path = sales, public"] {
        folder.sql(&format!("SET {setting}")).fails("it can only be");
    }
    folder.sql("CREATE TRIGGER x AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()").fails("not supported");
}

#[test]
fn a_dump_of_sqlite_is_refused_whole() {
    let (folder, dump) =
        (Folder::new(), "PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\nCREATE TABLE t (n INT);\nCOMMIT;\n");
    folder.piped(dump, &["--keep-going"]).fails("this is a dump of SQLite's");
    assert!(!folder.path("test.db").exists());
}

#[test]
fn copy_takes_the_options_of_postgresql_both_ways() {
    let folder = Folder::new();
    folder.sql("CREATE TABLE t AS SELECT 1 AS a, 'x;y' AS b").prints("");
    for (options, text) in
        [("WITH (FORMAT csv, HEADER, DELIMITER ';')", "a;b\n1;\"x;y\"\n"), ("(FORMAT csv)", "1,\"x;y\"\n")]
    {
        folder
            .sql(&format!("COPY (SELECT DISTINCT * FROM t) TO 'out.txt' {options}; COPY t FROM 'out.txt' {options}"))
            .prints("");
        assert_eq!(std::fs::read_to_string(folder.path("out.txt")).unwrap(), text);
    }
    folder.sql("SELECT * FROM t").prints(&format!("a,b\n{}", "1,\"x;y\"\n".repeat(3)));
}

#[test]
fn rows_come_from_standard_input_and_are_never_taken_for_statements() {
    let folder = Folder::new();
    folder.sql("CREATE TABLE t (v TEXT)").prints("");
    folder.piped("v\na\n\\.\n", &["-c", "COPY t FROM STDIN (FORMAT csv, HEADER)"]).prints("");
    let script = "COPY missing FROM STDIN;\nDROP TABLE t;\n\\.\nCOPY t FROM STDIN (oops;\nDROP TABLE t;\n\\.\nSELEC;";
    let outcome = folder.piped(script, &["--keep-going"]);
    outcome.fails("3 statement(s) failed");
    assert_has(outcome.err, "error: line 7: ");
    folder.sql("SELECT * FROM t").prints("v\na\n\"\\.\"\n");
}
