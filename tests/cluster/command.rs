//! `overspill worker` and `overspill cluster`, as a user runs them.

use std::fs;
use std::net::TcpListener;
use std::thread;

use serde_json::Value;

use crate::fleet::Fleet;
use crate::server::{Server, until};

fn fleet() -> Fleet {
    Fleet::new(env!("CARGO_BIN_EXE_overspill"), None, 4, "")
}

#[test]
fn a_worker_from_a_file_serves_put_get_scan_and_status() {
    let mut fleet = fleet();
    let file =
        "store = 'data'\nshards = 99\npreset = 'fast'\nid_prefix = 'node'\nmemory = '8MiB'\nstart_timeout = '2min'";
    fs::write(fleet.dir.path().join("worker.toml"), file).unwrap();
    let mut command = fleet.command();
    command.args(["worker", "--config", "worker.toml", "--shards", "4"]);
    let pid = fleet.adopt(command);
    fleet.settle(1);
    for line in ["put b 2", "put a 1", "put c =3", "put d 4", "delete d", "put --hex ff 00", "put x 9 --affinity ann"] {
        assert_eq!(fleet.run(&format!("cluster {line}")), (0, String::new()));
    }
    assert_eq!(fleet.run("cluster get a"), (0, "1\n".into()));
    assert_eq!(fleet.run("cluster get x --affinity ann --stale"), (0, "9\n".into()));
    assert_eq!(fleet.run("cluster get d").0, 1);
    let forwards = fleet.run("cluster scan --limit 3 --format csv").1.replace('\r', "");
    assert!(forwards.starts_with("key,value\na,1\nb,2\nc,'=3\nnote: "), "{forwards}");
    let backwards = fleet.run("cluster scan --hex --reverse --limit 2 --format csv").1.replace('\r', "");
    assert_eq!(backwards, "key,value\nff,00\n78,39\n");
    assert_eq!(fleet.run("cluster scan --count"), (0, "5\n".into()));
    assert_eq!(fleet.run("cluster scan --count --after a --limit 2"), (0, "2\n".into()));
    let mut status = Value::Null;
    until("the status shows the worker", || {
        status = serde_json::from_str(&fleet.run("cluster status").1).unwrap_or_default();
        status["shards"] == 4 && status["leader"] == true
    });
    assert_eq!((&status["worker"], &status["pid"]), (&"node-0".into(), &pid.into()));
    assert!(fleet.end(pid, "TERM"));
    // On a busy machine even connecting may take longer than this.
    let is_named = |(status, text): (_, String)| status == 1 && text.contains("no worker of the cluster");
    until("it says that no worker answers", || is_named(fleet.run("cluster get a --timeout 300ms")));
}

#[test]
fn a_worker_stops_cleanly_while_it_waits_for_its_first_assignment() {
    let mut fleet = Fleet::new(env!("CARGO_BIN_EXE_overspill"), None, 4, "--set cold_window=1h");
    let (pid, _) = fleet.spawn();
    until("it waits", || fleet.log().contains("waiting for assignment"));
    assert!(fleet.end(pid, "TERM") && fleet.log().contains("new=shutdown"));
}

#[test]
fn mistakes_are_named_and_secrets_are_not() {
    let mut fleet = fleet();
    fleet.server = Server::with_config("authorization { user: app, password: right-secret }");
    for (name, text) in [
        ("typo.toml", "hartbeat = '1s'"),
        ("cut.toml", "\npassword = 'my-secret"),
        ("bad.toml", "shards = 'x'"),
        ("afresh.toml", "start_afresh = true"),
    ] {
        fs::write(fleet.dir.path().join(name), text).unwrap();
    }
    for (line, status, named) in [
        ("worker", 2, "--store"),
        ("worker --store data --set heartbeat=5s", 2, "two heartbeats"),
        ("worker --store data --set heartbeat", 2, "NAME=VALUE"),
        ("worker --store data --tls-key key.pem", 2, "go together"),
        ("worker --config typo.toml", 1, "typo.toml: there is no setting called \"hartbeat\""),
        ("worker --config cut.toml", 1, "cut.toml: line 2"),
        ("worker --config bad.toml", 1, "--shards"),
        ("worker --config afresh.toml", 1, "is for the command line"),
        ("worker --store data --strategy best", 2, "round-robin"),
        ("worker --store data --metrics 9464", 2, "HOST:PORT"),
        ("worker --config none.toml", 1, "none.toml"),
        ("worker --store data", 1, "authorization"),
        ("cluster status --name a.b", 1, "name must be"),
    ] {
        let outcome = fleet.run(line);
        assert!(
            outcome.0 == status && outcome.1.contains(named) && !outcome.1.contains("secret"),
            "{line}: {outcome:?}"
        );
    }
    let mut command = fleet.command();
    command.args("worker --store data --shards 1 --preset fast --log trace".split(' '));
    command.env("NATS_USER", "app").env("NATS_PASSWORD", "right-secret");
    fleet.adopt(command);
    until("it joins", || fleet.log().contains("joined the cluster"));
    assert!(!fleet.log().contains("secret"));
}

#[test]
fn the_strategy_decides_the_owners_and_the_claims_show_them() {
    let flags = "--preset fast,balanced --strategy round-robin --set start_timeout=2min";
    let mut fleet = Fleet::new(env!("CARGO_BIN_EXE_overspill"), None, 4, flags);
    fleet.spawn();
    fleet.settle(1);
    fleet.spawn();
    assert_eq!(Vec::from_iter(fleet.settle(2).into_iter().map(|worker| worker.shards)), [[0, 2], [1, 3]]);
    until("the claims are listed", || {
        let (status, text) = fleet.run("cluster status --claims --format csv");
        let rows = text.lines().map(|line| line.rsplit_once(',').map_or(line, |(without_epoch, _)| without_epoch));
        let claims = (0..4).map(|shard| format!("s000{shard},worker-{},,stable", shard % 2));
        status == 0 && rows.eq(["shard,owner,pending,state".into()].into_iter().chain(claims))
    });
}

#[test]
fn the_timeout_covers_connecting() {
    let (mut fleet, silent) = (fleet(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (status, text) = fleet.run(&format!("cluster get k --timeout 300ms --nats {}", silent.local_addr().unwrap()));
    assert!(status == 1 && text.contains("within 300ms: no answer"), "{text}");

    // Both a client and a worker wait for a server that is restarting.
    fleet.server.kill();
    let mut put = fleet.command();
    let put = thread::spawn(move || put.args("cluster put k v --timeout 2min".split(' ')).status().unwrap());
    let [(stopped, _), _] = [(); 2].map(|()| fleet.spawn_with("--preset fast --set start_timeout=2min"));
    until("the workers wait", || fleet.log().matches("waiting for NATS").count() == 2);
    assert!(fleet.end(stopped, "TERM"));
    fleet.server.revive();
    assert!(put.join().unwrap().success());
}
