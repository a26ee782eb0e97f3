//! Collections of documents, as tables.

use overspill::{Document, FieldPath, Uniqueness};
use serde_json::json;

use crate::support::{Fixture, assert_has};

fn put(fixture: &Fixture, documents: impl IntoIterator<Item = serde_json::Value>, indexes: &[&str]) {
    let mut transaction = fixture.database().begin().unwrap();
    let collection = transaction.get_or_create_collection("c").unwrap();
    for fields in indexes {
        let paths = Vec::from_iter(fields.split(',').map(|field| FieldPath::parse(field).unwrap()));
        collection.add_index(&mut transaction, fields, Uniqueness::Plain, &paths).unwrap();
    }
    for document in documents {
        collection
            .put(&mut transaction, &document["id"].to_string(), &Document::from_serde(&document).unwrap())
            .unwrap();
    }
    transaction.commit().unwrap();
}

#[test]
fn every_field_becomes_a_column_that_holds_all_its_values() {
    let fixture = Fixture::new();
    let documents =
        [json!({"id": 1, "at": {"km": 2}, "tags": ["a"]}), json!({"id": "b", "at": {"km": 2.5}, "ok": true})];
    put(&fixture, documents, &["at.km", "id"]);
    let mut client = fixture.connect();
    let types = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'c' ORDER BY 1";
    assert_eq!(client.text(types), "at.km Float64, id Utf8View, ok Boolean, tags Utf8View");
    assert_eq!(
        client.text(r#"SELECT id, "at.km", tags, ok FROM c ORDER BY 1"#),
        r#"1 2.0 ["a"] NULL, b 2.5 NULL true"#
    );
    assert_eq!(client.text(r#"SELECT id FROM c WHERE "at.km" = 2"#), "1");
    assert_eq!(client.text("SELECT count(*) FROM c WHERE id = '1'"), "1");

    put(&fixture, [json!({"id": 3, "ok": "maybe"})], &[]);
    assert_eq!(client.text("SELECT ok FROM c ORDER BY id"), "NULL, maybe, true");
}

#[test]
fn its_indexes_serve_filters_and_sorts() {
    let fixture = Fixture::new();
    let delay = |id: i64| (id % 11 != 0).then_some(id * 7 % 300 - 20);
    let documents = (0..5000).map(|id| json!({"id": id, "origin": format!("o{}", id % 20), "delay": delay(id)}));
    put(&fixture, documents, &["origin,delay"]);
    let mut client = fixture.connect();
    client.run("CREATE TABLE copy AS SELECT * FROM c");
    assert_eq!(client.text("SHOW INDEXES"), "c origin,delay origin, delay false");
    for rest in [
        "origin = 'o3' ORDER BY delay DESC",
        "origin IN ('o1', 'o12') AND delay BETWEEN -13 AND 7 ORDER BY delay",
        "origin = 'o3' AND delay IS NULL",
        "origin > 'o8' ORDER BY origin, delay",
    ] {
        let sql = format!("SELECT origin, delay FROM c WHERE {rest}");
        assert_has(client.text(&format!("EXPLAIN {sql}")), "table=c, index=origin,delay");
        let rows = client.rows(&sql);
        assert!(!rows.is_empty() && rows == client.rows(&sql.replace(" c ", " copy ")), "{sql}");
    }
    client.run_all("SET datafusion.execution.target_partitions = 3; SET datafusion.execution.batch_size = 500");
    assert_has(client.text("EXPLAIN SELECT sum(id) FROM c"), "partitions=3");
    assert_eq!(client.text("SELECT sum(id) FROM c"), "12497500");
}

#[test]
fn it_takes_no_change() {
    let fixture = Fixture::new();
    put(&fixture, [json!({"id": 1})], &[]);
    let mut client = fixture.connect();
    let changes = "INSERT INTO c VALUES (2); UPDATE c SET id = 2; DELETE FROM c; TRUNCATE c; DROP TABLE c;
                   CREATE INDEX ON c (id); CREATE OR REPLACE TABLE c (n INT)";
    for sql in changes.split(';') {
        assert_has(client.try_run(sql).unwrap_err(), "is a collection, and so read-only");
    }
    assert_eq!(client.text("SELECT * FROM c"), "1");
}
