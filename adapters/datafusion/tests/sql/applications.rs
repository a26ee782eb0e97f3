//! What scripts cannot show of constraints, identities and small statements: schedules, reopenings and sizes.

use datafusion::scalar::ScalarValue;
use datafusion_overspill::{Constraint, Engine, error_kind, violation};
use overspill::{Database, ErrorKind, Scan};

use crate::support::{Answer, Client, Fixture, MIB, RUNTIME, texts};

#[test]
fn no_schedule_of_connections_leaves_an_orphan() {
    for (seed, action) in
        (0..).zip(["", "ON DELETE CASCADE ON UPDATE CASCADE", "ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED"])
    {
        let (fixture, mut rng, mut conflicts) = (Fixture::new(), fastrand::Rng::with_seed(seed), 0);
        let (mut clients, mut watcher) = ([(); 3].map(|()| fixture.connect()), fixture.connect());
        watcher.run_all(&format!("CREATE TABLE p (id INT PRIMARY KEY, n INT); CREATE TABLE c (id INT PRIMARY KEY, p INT REFERENCES p {action})"));
        for _ in 0..1200 {
            let (one, other, child) = (rng.u8(..4), rng.u8(..4), rng.u8(..6));
            let sql = match rng.u8(..14) {
                0..3 => "BEGIN".to_owned(),
                3..5 => "COMMIT".to_owned(),
                5 | 6 => format!("INSERT INTO p VALUES ({one}, 0)"),
                7 => format!("DELETE FROM p WHERE id = {one}"),
                8 => format!("UPDATE p SET id = {other} WHERE id = {one}"),
                9 | 10 => format!("INSERT INTO c VALUES ({child}, {one})"),
                11 => format!("UPDATE c SET p = {one} WHERE id = {child}"),
                _ => format!("DELETE FROM c WHERE id = {child}"),
            };
            let outcome = clients[rng.usize(..3)].try_run(&sql);
            conflicts += u32::from(outcome.is_err_and(|error| error_kind(&error) == Some(ErrorKind::Conflict)));
            for parent in 0..4 {
                let mut has = |sql: String| !watcher.rows(&sql).is_empty();
                let is_orphaned = has(format!("SELECT id FROM c WHERE p = {parent}"))
                    && !has(format!("SELECT id FROM p WHERE id = {parent}"));
                assert!(!is_orphaned, "{action}: after {sql}");
            }
        }
        assert!(conflicts > 5, "{conflicts}");
    }
}

#[test]
fn a_long_cascade_and_what_it_returns_stay_in_the_budget() {
    let fixture = Fixture::with_memory(8 * MIB);
    let mut client = fixture.connect();
    client.run_all(
        "CREATE TABLE t (id INT PRIMARY KEY, up INT REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE, pad TEXT);
         INSERT INTO t SELECT value, CASE WHEN value > 3000 THEN 3000 WHEN value > 1 THEN value - 1 END, repeat('x', 500)
         FROM generate_series(1, 20000)",
    );
    assert_eq!(client.rows("UPDATE t SET id = -id RETURNING pad").len(), 20000);
    assert_eq!(client.text("SELECT min(up), max(up) FROM t"), "-3000 -1");
    assert_eq!(client.run("DELETE FROM t WHERE id = -2"), Answer::Changed(1));
    assert_eq!(client.text("SELECT id FROM t"), "-1");
    assert!(fixture.budget().usage().peak_memory_bytes() <= 8 * MIB);
}

#[test]
fn an_identity_goes_on_after_closing_and_never_repeats_after_a_crash() {
    let insert = |client: &mut Client| client.text("INSERT INTO t DEFAULT VALUES RETURNING id").parse::<i32>().unwrap();
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.run("CREATE TABLE t (id SERIAL PRIMARY KEY)");
    assert_eq!(Vec::from_iter((0..5).map(|_| insert(&mut client))), [1, 2, 3, 4, 5]);
    client.run("DELETE FROM t");

    // A copy of an open database is what a crash would leave.
    std::fs::copy(fixture.database().path(), fixture.path("crashed.db")).unwrap();
    let crashed = Engine::new(Database::open(fixture.path("crashed.db"), fixture.budget()).unwrap()).unwrap();
    assert!(insert(&mut Client::of(&crashed)) > 5);

    drop(client);
    let fixture = fixture.reopened();
    assert_eq!(insert(&mut fixture.connect()), 6);
    // Another engine on the same database has values of its own.
    let (mut one, mut other) = (fixture.connect(), Client::of(&Engine::new(fixture.database().clone()).unwrap()));
    (0..20).for_each(|_| assert_ne!(insert(&mut one), insert(&mut other)));
    assert_eq!(one.text("SELECT count(*) FROM t"), "41");
}

#[test]
fn closing_removes_the_positions_of_sequences_that_are_gone() {
    let fixture = Fixture::new();
    let other = Engine::new(fixture.database().clone()).unwrap();
    let mut bystander = Client::of(&other);
    bystander.run_all("BEGIN; CREATE SEQUENCE uncommitted; SELECT nextval('uncommitted')");
    Client::of(&Engine::new(fixture.database().clone()).unwrap()).run_all(
        "CREATE TABLE kept (id SERIAL); INSERT INTO kept DEFAULT VALUES; TRUNCATE kept RESTART IDENTITY;
         INSERT INTO kept DEFAULT VALUES; BEGIN; DROP TABLE kept; ROLLBACK;
         CREATE TABLE dropped (id SERIAL); INSERT INTO dropped VALUES (DEFAULT), (DEFAULT); DROP TABLE dropped;
         BEGIN; CREATE SEQUENCE undone; SELECT nextval('undone'); ROLLBACK",
    );
    bystander.run("COMMIT");
    let transaction = fixture.database().begin().unwrap();
    let positions = transaction.scan(transaction.keyspace("overspill_sql_sequences").unwrap(), Scan::all());
    assert_eq!(positions.map(|page| page.unwrap().len()).sum::<usize>(), 2);
    assert_eq!(fixture.connect().text("SELECT nextval('kept_id_seq'), nextval('uncommitted')"), "2 2");
}

#[test]
fn an_error_tells_which_constraint_it_is_about() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.run_all(
        "CREATE TABLE t (id INT PRIMARY KEY, up INT NOT NULL REFERENCES t CHECK (up > 0)); INSERT INTO t VALUES (1, 1)",
    );
    for (row, constraint, name) in [
        ("1, 1", Constraint::Unique, "t_pkey"),
        ("2, NULL", Constraint::NotNull, "up"),
        ("2, 0", Constraint::Check, "t_up_check"),
        ("2, 3", Constraint::ForeignKey, "t_up_fkey"),
    ] {
        let error = client.try_run(&format!("INSERT INTO t VALUES ({row})")).unwrap_err();
        let found = violation(&error).unwrap();
        assert_eq!((found.constraint(), found.table(), found.name()), (constraint, "t", name));
    }
}

#[test]
fn a_prepared_statement_runs_on_any_connection_and_reads_the_clock_each_time() {
    let fixture = Fixture::new();
    let mut clients = [fixture.connect(), fixture.connect()];
    let insert = clients[0].connection.prepare("INSERT INTO t (id, n) VALUES ($1, $1 * $2) RETURNING n").unwrap();
    clients[0].run("CREATE TABLE t (id INT PRIMARY KEY, n DOUBLE, made TIMESTAMPTZ DEFAULT now())");
    let factors = [ScalarValue::from(2), 3.into(), 0.5.into(), ScalarValue::Int32(None), "7".into(), 4.into()];
    for ((id, factor), product) in (1..).zip(factors).zip(["2.0", "6.0", "1.5", "NULL", "35.0", "24.0"]) {
        let connection = &mut clients[id as usize % 2].connection;
        let rows = RUNTIME.block_on(async {
            connection.execute_prepared(&insert, vec![ScalarValue::from(id), factor]).await?.collect().await
        });
        assert_eq!(texts(&rows.unwrap()), [[product]]);
    }
    assert_eq!(clients[0].text("SELECT count(DISTINCT made) FROM t"), "6");
}

/// A comment keeps a statement from the plans for small ones.
#[test]
fn a_small_statement_does_what_the_planner_would() {
    let literals = [
        "0",
        "1",
        "-1",
        "2",
        "1.0",
        "1.5",
        "-0.0",
        "2147483647",
        "-2147483648",
        "3000000000",
        "99999999999999999999",
        "NULL",
        "true",
        "'1'",
        "' 1'",
        "'a'",
        "'a  '",
        "'it''s'",
        "''",
        "'NaN'",
        "'2020-01-01'",
        "'2020-01-01 00:00:00.5'",
        "1e0",
        "DATE '2020-01-01'",
        "1 - 2",
        "-1::TEXT",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for declared in ["INT", "DECIMAL(5, 1)", "REAL", "TEXT", "CHAR(3)", "VARCHAR(2)", "DATE", "TIMESTAMP(0)", "BOOLEAN"]
        .into_iter()
        .chain(["SMALLINT", "BIGINT", "DOUBLE PRECISION", "JSON"])
    {
        let fixtures = [Fixture::new(), Fixture::new()];
        let mut clients = fixtures.each_ref().map(Fixture::connect);
        for client in &mut clients {
            client.run_all(&format!(
                "CREATE TABLE t (k {declared} PRIMARY KEY, v {declared}); CREATE INDEX ON t (v); BEGIN"
            ));
        }
        for _ in 0..120 {
            let [one, other] = [(); 2].map(|()| rng.choice(literals).unwrap());
            let sql = match rng.u8(..10) {
                0..3 => format!("INSERT INTO t VALUES ({one}, {one}) RETURNING *"),
                3 => format!(
                    "INSERT INTO t VALUES ({one}, NULL), ({other}, {one}) ON CONFLICT (k) DO UPDATE SET v = {other}"
                ),
                4 => format!("UPDATE t SET v = {other} WHERE k = {one} RETURNING v"),
                5 => format!("UPDATE t SET v = v + {other} WHERE {one} = k RETURNING v"),
                6 => format!("DELETE FROM t WHERE k = {one} AND v > {other} RETURNING k"),
                7 => format!("SELECT v FROM t WHERE k = {one} AND v = {other}"),
                8 => format!("SELECT v, v AS w FROM t WHERE v = {one}"),
                _ => format!("SELECT * FROM t AS u WHERE u.k = {one} LIMIT {}", rng.i8(-1..3)),
            };
            let (small, planned) = (clients[0].try_run(&sql), clients[1].try_run(&format!("{sql} /* planned */")));
            match (small, planned) {
                (Ok(small), Ok(planned)) => assert_eq!(small, planned, "{declared}: {sql}"),
                (small, planned) => {
                    assert!(small.is_err() && planned.is_err(), "{declared}: {sql}\n{small:?}\n{planned:?}")
                }
            }
        }
        assert_eq!(clients[0].rows("SELECT * FROM t ORDER BY k"), clients[1].rows("SELECT * FROM t ORDER BY k"));
    }
}
