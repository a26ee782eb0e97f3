//! `worker --metrics`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::failures::{FLAGS, PROGRAM};
use crate::fleet::Fleet;
use crate::server::until;

fn exchange(address: &str, request: &str) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn metrics_and_health_follow_the_store() {
    let mut fleet = Fleet::new(PROGRAM, None, 2, FLAGS);
    fleet.spawn_with("--metrics 127.0.0.1:0");
    fleet.client().put("k", "v").unwrap();
    let address = fleet.log().split("address=").nth(1).unwrap().lines().next().unwrap().to_owned();
    let get = |path: &str| exchange(&address, &format!("GET {path} HTTP/1.1\r\nhost: worker\r\n\r\n"));
    let shows = |lines: &[&str]| {
        let metrics = get("/metrics?from=test");
        lines.iter().all(|line| metrics.contains(&format!("\noverspill_cluster_{line}")))
    };
    let _silent = TcpStream::connect(&address).unwrap();
    until("it is healthy", || get("/health").starts_with("HTTP/1.1 200"));
    until("the metrics show it", || shows(&["shards 2", "leader 1", "store_failing 0", "checkpoints_total 0"]));
    assert!(shows(&["rebalances_total{reason=\"cold_start\"} 1"]) && !shows(&["commits_total 0"]));
    assert!(get("/").starts_with("HTTP/1.1 404") && exchange(&address, "\0\u{1}\r\n\r\n").starts_with("HTTP/1.1 400"));
    assert!(fleet.refused(&format!("--metrics {address}")).contains("could not serve --metrics"));

    fs::rename(fleet.dir.path().join("store"), fleet.dir.path().join("away")).unwrap();
    until(
        "it is not",
        || matches!(get("/health"), reply if reply.starts_with("HTTP/1.1 503") && reply.contains("is gone")),
    );
    assert!(shows(&["store_failing 1", "healthy 0"]));
}
