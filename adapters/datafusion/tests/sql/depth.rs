//! Long chains in one statement.

use std::thread;

use datafusion_overspill::error_kind;
use overspill::ErrorKind;

use crate::support::{Fixture, assert_has};

/// Each has the answer 1.
fn chains(links: usize) -> [String; 3] {
    let chain = |link: fn(usize) -> String| String::from_iter((1..=links).map(link));
    [
        format!("SELECT count(*) FROM t WHERE n = 1{}", chain(|number| format!(" OR n + {number} = 0"))),
        format!("SELECT max(n){} FROM t", chain(|_| " * max(n)".into())),
        format!("SELECT max(n) FROM (SELECT n FROM t{})", chain(|_| " UNION ALL SELECT 0".into())),
    ]
}

#[test]
fn a_chain_runs_up_to_the_limit_and_is_refused_far_past_it() {
    // In less, the longest chains are refused for their length before their depth is seen.
    let fixture = Fixture::with_memory(256 << 20);
    let mut client = fixture.connect();
    client.run("CREATE TABLE t AS SELECT 1 AS n");
    // Unoptimised, DataFusion needs the stack of a main thread for this.
    thread::scope(|scope| {
        let run = || chains(250).iter().for_each(|sql| assert_eq!(client.text(sql), "1"));
        thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, run).unwrap();
    });
    let joins = format!("SELECT 1 FROM t{}", " CROSS JOIN t".repeat(300));
    for sql in chains(30_000).into_iter().chain([joins]) {
        for statement in [format!("EXPLAIN {sql}"), format!("INSERT INTO t {sql}")] {
            let error = client.try_run(&statement).unwrap_err();
            assert_eq!(error_kind(&error), Some(ErrorKind::TooLarge));
            assert_has(error, "more than 256 operators");
        }
    }
    assert_eq!(client.text("SELECT * FROM t"), "1");
}
