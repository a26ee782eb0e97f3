//! Tables that the first release stored keep their types and values, and can still be changed.

use std::fs::File;

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion_overspill::Engine;
use overspill::{Budget, Database};

use crate::support::{Answer, Fixture, MIB, assert_has};

/// `first-release.sql` is what made it.
fn opened() -> Fixture {
    let mut fixture = Fixture::new();
    let mut bytes = FileCompressionType::GZIP.convert_read(&include_bytes!("first-release.db.gz")[..]).unwrap();
    std::io::copy(&mut bytes, &mut File::create(fixture.path("old.db")).unwrap()).unwrap();
    let budget = Budget::builder().memory(64 * MIB).build().unwrap();
    fixture.engine = Engine::new(Database::open(fixture.path("old.db"), &budget).unwrap()).unwrap();
    fixture
}

const ROWS: &str = "1 too long word 68656c6c6f20776f726c642c20313621 2024-02-29T23:59:59.123456789 2024-01-01T00:00:00 \
    9999-12-31T00:00:00 07:30:00.000000001 -0.0 1.2500000000 no json, \
    2 ab  a  68656c6c6f 2024-02-29T23:59:59.123456788 NULL NULL NULL NaN 1.2500000000 {}";

#[test]
fn its_types_and_values_survive_an_update() {
    let fixture = opened();
    let mut client = fixture.connect();
    let types = "Int32, Utf8View, Utf8View, Binary, Timestamp(ns), Timestamp(ns), Timestamp(s), Time64(ns), Float32, \
        Decimal128(38, 10), Utf8, Int32";
    assert_eq!(Vec::from_iter(client.rows("DESCRIBE t").iter().map(|row| &*row[1])).join(", "), types);
    for change in
        ["SELECT 1", "UPDATE t SET n = n + 1", "UPDATE t SET code = code, tag = tag, at = at, doc = doc WHERE id = 1"]
    {
        client.run(change);
        assert_eq!(client.text("SELECT * EXCEPT (n) FROM t ORDER BY id"), ROWS, "{change}");
    }
    client.run("UPDATE computed SET small = small + 1");
    assert_eq!(client.text("SELECT * FROM computed WHERE id = 1"), "1 PT5183999.123456789S 0.3333333333333333 2");
    fixture.database().check().unwrap();
}

#[test]
fn its_indexes_find_its_values() {
    let fixture = opened();
    let mut client = fixture.connect();
    for (filter, index, ids) in [
        ("at = '2024-02-29 23:59:59.123456789'", "by_time", "1"),
        ("at > TIMESTAMP '2024-02-29 23:59:59.123456'", "by_time", "1, 2"),
        ("code = 'too long' AND f = 0", "by_code", "1"),
        ("tag = 'hello'", "t_tag_key", "2"),
    ] {
        let sql = format!("SELECT id FROM t WHERE {filter} ORDER BY id + 0");
        assert_has(client.text(&format!("EXPLAIN {sql}")), &format!("index={index}"));
        assert_eq!(client.text(&sql), ids, "{filter}");
    }
    // No count of nanoseconds reaches these years.
    assert_eq!(client.text("SELECT count(*) FROM t WHERE at BETWEEN '1500-01-01' AND coarse"), "1");
}

#[test]
fn its_columns_take_what_they_took() {
    let fixture = opened();
    let mut client = fixture.connect();
    let insert =
        "INSERT INTO t (id, code, tag, zoned) VALUES (3, 'long again', 'other', '2024-01-01 02:00:00.000000001+02')";
    assert_eq!(client.run(insert), Answer::Changed(1));
    assert_eq!(
        client.text("SELECT code, zoned, f, amount FROM t WHERE id = 3"),
        "long again 2024-01-01T00:00:00.000000001 0.1 1.2500000000"
    );
    client.run("INSERT INTO defaults (id) VALUES (2)");
    assert_eq!(client.text("SELECT DISTINCT flag, n, day, at > '2020-01-01' FROM defaults"), "true 1 1970-01-01 true");
}
