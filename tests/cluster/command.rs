//! `overspill worker` and `overspill cluster`, as a user runs them.

use std::fs;

use serde_json::Value;

use crate::fleet::Fleet;
use crate::server::{Server, until};

/// The exit status, and the output followed by the messages.
fn run(fleet: &Fleet, line: &str) -> (i32, String) {
    let output = fleet.command().args(line.split(' ')).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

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
        assert_eq!(run(&fleet, &format!("cluster {line}")), (0, String::new()));
    }
    assert_eq!(run(&fleet, "cluster get a"), (0, "1\n".into()));
    assert_eq!(run(&fleet, "cluster get x --affinity ann --stale"), (0, "9\n".into()));
    assert_eq!(run(&fleet, "cluster get d").0, 1);
    assert_eq!(run(&fleet, "cluster scan --limit 3 --format csv").1.replace('\r', ""), "key,value\na,1\nb,2\nc,'=3\n");
    let backwards = run(&fleet, "cluster scan --hex --reverse --limit 2 --format csv").1.replace('\r', "");
    assert_eq!(backwards, "key,value\nff,00\n78,39\n");
    let mut status = Value::Null;
    until("the status shows the worker", || {
        status = serde_json::from_str(&run(&fleet, "cluster status").1).unwrap_or_default();
        status["shards"] == 4 && status["leader"] == true
    });
    assert_eq!((&status["worker"], &status["pid"]), (&"node-0".into(), &pid.into()));
    assert!(fleet.end(pid, "TERM"));
    let (status, text) = run(&fleet, "cluster get a --timeout 300ms");
    assert!(status == 1 && text.contains("no worker of the cluster"), "{text}");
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
    for (name, text) in
        [("typo.toml", "hartbeat = '1s'"), ("cut.toml", "\npassword = 'my-secret"), ("bad.toml", "shards = 'x'")]
    {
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
        ("worker --config none.toml", 1, "none.toml"),
        ("worker --store data", 1, "authorization"),
        ("cluster status --name a.b", 1, "name must be"),
    ] {
        let outcome = run(&fleet, line);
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
