//! The stored definition, rows and keys keep their bytes, and other bytes are an error.

use datafusion_overspill::error_kind;
use overspill::{ErrorKind, Row, RowId, Scan, Table, Transaction};

use crate::support::{Fixture, assert_has};

const DEFINITION: &str = concat!(
    r#"{"overspill_sql":{"version":1,"columns":[{"name":"id","type":"Int64","nullable":false},"#,
    r#"{"name":"city","type":"Utf8View","nullable":true},{"name":"age","type":"Int32","nullable":true},"#,
    r#"{"name":"x","type":"Float32","nullable":true,"default":"-2"}],"indexes":["#,
    r#"{"name":"t_pkey","columns":[0],"role":"row_id"},{"name":"i","columns":[1,0,2,3],"role":"index"}]}}"#,
);
const ROW_ID: RowId = RowId::new((1 << 63) + 300);
const ROW: &[u8] = b"\x01\x03\x2c\x01\x05Rome\x00\x05\x00\x00\x00\xc0";
const KEY: &[u8] = b"\x40Rome\x01\x42\x01\x2c\xf0\x40\x3f\xff\xff\xff";

fn with_one_row() -> Fixture {
    let fixture = Fixture::new();
    fixture.connect().run_all(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, city TEXT, age INT, x REAL DEFAULT -2);
         CREATE INDEX i ON t (city, id, age, x); INSERT INTO t (id, city) VALUES (300, 'Rome')",
    );
    fixture
}

fn edit(fixture: &Fixture, change: impl FnOnce(Table, &mut Transaction) -> overspill::Result<()>) {
    let mut transaction = fixture.database().begin().unwrap();
    change(transaction.table("t").unwrap(), &mut transaction).unwrap();
    transaction.commit().unwrap();
}

#[test]
fn a_definition_of_version_1_is_read_and_can_be_altered() {
    let fixture = with_one_row();
    edit(&fixture, |table, transaction| table.set_metadata(transaction, DEFINITION));
    let mut client = fixture.connect();
    assert_eq!(client.text("SELECT * FROM t WHERE city = 'Rome'"), "300 Rome NULL -2.0");
    client.run_all("ALTER TABLE t DROP COLUMN age; ALTER TABLE t ADD COLUMN n INT DEFAULT 7; INSERT INTO t VALUES (1)");
    assert_eq!(client.text("SELECT * FROM t ORDER BY id"), "1 NULL -2.0 7, 300 Rome -2.0 7");
}

#[test]
fn adding_dropping_and_renaming_columns_rewrites_no_row() {
    let fixture = with_one_row();
    fixture.connect().run_all(
        "ALTER TABLE t ADD COLUMN n INT NOT NULL DEFAULT 7; ALTER TABLE t RENAME COLUMN city TO town;
         ALTER TABLE t DROP COLUMN age; ALTER TABLE t ALTER COLUMN n TYPE BIGINT",
    );
    edit(&fixture, |table, transaction| {
        assert_eq!(table.get(transaction, ROW_ID)?.found().unwrap().data(), ROW);
        Ok(())
    });
    assert_eq!(fixture.connect().text("SELECT * FROM t"), "300 Rome -2.0 7");
}

#[test]
fn version_2_keeps_its_bytes() {
    edit(&with_one_row(), |table, transaction| {
        let definition = DEFINITION.replace(r#""version":1"#, r#""version":2,"kind":"table""#);
        assert_eq!(String::from_utf8(table.metadata(transaction)?).unwrap(), definition);
        assert_eq!(table.get(transaction, ROW_ID)?.found().unwrap().data(), ROW);
        let entries = table.index(transaction, "i")?.scan(transaction, Scan::all()).next().unwrap()?;
        assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.key())), [KEY]);
        Ok(())
    });
}

#[test]
fn a_later_version_is_refused_by_name() {
    let fixture = with_one_row();
    edit(&fixture, |table, transaction| table.put(transaction, ROW_ID, Row::new(&[2])));
    assert_has(fixture.connect().try_run("SELECT * FROM t").unwrap_err(), "a row is stored in version 2");
    edit(&fixture, |table, transaction| table.set_metadata(transaction, r#"{"overspill_sql":{"version":3}}"#));
    let error = fixture.connect().try_run("DELETE FROM t").unwrap_err();
    assert_eq!(error_kind(&error), Some(ErrorKind::UnsupportedFormat));
    assert_has(error, "is stored in version 3");
}

#[test]
fn the_table_of_another_program_is_neither_listed_nor_dropped() {
    let fixture = with_one_row();
    edit(&fixture, |table, transaction| table.set_metadata(transaction, "theirs"));
    let mut client = fixture.connect();
    assert_eq!(client.text("SELECT count(*) FROM information_schema.tables WHERE table_name = 't'"), "0");
    assert_has(client.try_run("DROP TABLE t").unwrap_err(), "belongs to another program");
}

#[test]
fn damaged_rows_and_definitions_never_panic() {
    let (fixture, mut rng, mut refusals) = (with_one_row(), fastrand::Rng::with_seed(1), 0);
    let mut client = fixture.connect();
    for round in 0..120 {
        let (mut row, mut definition) = (ROW.to_vec(), DEFINITION.as_bytes().to_vec());
        let damaged = if round % 3 == 0 { &mut definition } else { &mut row };
        let at = rng.usize(..damaged.len());
        match rng.u8(..4) {
            0 => damaged.truncate(at),
            1 => damaged[at] = rng.choice([0, 0xff, 0x80, 40]).unwrap(),
            _ => damaged[at] ^= 1 << rng.u8(..4),
        }
        edit(&fixture, |table, transaction| {
            table.set_metadata(transaction, definition)?;
            table.put(transaction, ROW_ID, Row::new(&row))
        });
        client.run("BEGIN");
        for sql in ["SELECT * FROM t", "CREATE INDEX j ON t (x, age)", "UPDATE t SET age = 1"] {
            refusals += u32::from(client.try_run(sql).is_err());
        }
        client.run("ROLLBACK");
    }
    assert!(refusals > 100, "{refusals}");
}
