//! The calls of `Connection`, and several at once.

use datafusion::prelude::{col, lit};
use datafusion::scalar::ScalarValue;
use datafusion_overspill::error_kind;
use overspill::ErrorKind;

use crate::support::{Fixture, RUNTIME, assert_has, texts};

#[test]
fn parameters_reach_every_kind_of_statement_as_values() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.run("CREATE TABLE t (name TEXT PRIMARY KEY, n INT)");
    let name = "x'); DROP TABLE t; --";
    let mut run = |sql: &str, n: i64| {
        let parameters = vec![ScalarValue::from(name), ScalarValue::from(n)];
        texts(
            &RUNTIME
                .block_on(async { client.connection.execute_with(sql, parameters).await?.collect().await })
                .unwrap(),
        )
    };
    run("INSERT INTO t VALUES ($1, $2)", 1);
    run("INSERT INTO t VALUES ($1, 0) ON CONFLICT (name) DO UPDATE SET n = n + $2", 10);
    run("UPDATE t SET n = n + $2 WHERE name = $1", 100);
    run("MERGE INTO t USING (SELECT 1) ON name = $1 WHEN MATCHED THEN UPDATE SET n = n + $2", 1000);
    run("DELETE FROM t WHERE name = $1 AND n = $2", 0);
    assert_eq!(run("SELECT * FROM t WHERE name = $1 AND n > $2", 0), [[name, "1111"]]);
    assert_has(run("EXPLAIN SELECT * FROM t WHERE name = $1 AND n > $2", 0).concat().concat(), "index=t_pkey");
    assert_has(client.try_run("INSERT INTO t VALUES ($1, 1)").unwrap_err(), "$1");
}

#[test]
fn a_data_frame_keeps_the_rows_that_its_connection_saw() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.run_all("BEGIN; CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2)");
    let table = RUNTIME.block_on(client.connection.table("t")).unwrap();
    client.run("DELETE FROM t");
    assert_eq!(texts(&RUNTIME.block_on(table.filter(col("n").gt(lit(1))).unwrap().collect()).unwrap()), [["2"]]);
}

#[test]
fn dropping_a_connection_rolls_back() {
    let fixture = Fixture::new();
    fixture.connect().run_all("CREATE TABLE t (n INT); BEGIN; INSERT INTO t VALUES (1)");
    assert_eq!(fixture.connect().text("SELECT count(*) FROM t"), "0");
}

#[test]
fn tasks_that_retry_their_conflicts_lose_no_update() {
    let fixture = Fixture::new();
    fixture.connect().run("CREATE TABLE counts (name TEXT PRIMARY KEY, n INT)");
    let tasks = (0..4).map(|_| {
        let mut connection = fixture.engine.connect();
        RUNTIME.spawn(async move {
            for _ in 0..10 {
                let sql = "INSERT INTO counts VALUES ('all', 1) ON CONFLICT (name) DO UPDATE SET n = n + 1";
                while let Err(error) = connection.execute(sql).await {
                    assert_eq!(error_kind(&error), Some(ErrorKind::Conflict), "{error}");
                }
            }
        })
    });
    RUNTIME.block_on(futures::future::try_join_all(tasks)).unwrap();
    assert_eq!(fixture.connect().text("SELECT * FROM counts"), "all 40");
}
