//! Workers and clients in one process: the client's calls, large transactions, and rival owners.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

use overspill::cluster::{Client, Consistency, ShardClient, State, Worker, WorkerBuilder};
use overspill::publish::S3Options;
use overspill::{Budget, ErrorKind, Records, Scan};
use tempfile::TempDir;

use crate::minio::{ACCESS_KEY, Minio, SECRET_KEY};
use crate::proxy::{Fate, Proxy};
use crate::server::*;

struct Site {
    server: Server,
    dir: TempDir,
}

impl Site {
    fn new() -> Self {
        Self { server: Server::start(), dir: TempDir::new().unwrap() }
    }

    fn worker(&self, shards: u32) -> WorkerBuilder {
        Worker::builder(&self.server.nats(), self.dir.path().to_str().unwrap()).settings(settings()).shards(shards)
    }

    fn on_s3(&self, store: &str, endpoint: String) -> WorkerBuilder {
        let s3 = S3Options::new(ACCESS_KEY, SECRET_KEY).endpoint(endpoint);
        Worker::builder(&self.server.nats(), store).s3(s3).settings(settings()).shards(1)
    }

    fn client(&self, name: &str) -> Client {
        Client::connect(&self.server.nats(), name, PATIENCE).unwrap()
    }

    fn count(&self, folder: &str) -> usize {
        fs::read_dir(self.dir.path().join("overspill-shards/s0000").join(folder)).map_or(0, Iterator::count)
    }
}

fn start(builder: WorkerBuilder) -> Worker {
    let worker = builder.build().unwrap();
    worker.start().unwrap();
    worker
}

fn keys(shard: &ShardClient, scan: Scan) -> Vec<String> {
    shard.scan(scan).pairs().map(|pair| String::from_utf8(pair.unwrap().0).unwrap()).collect()
}

#[test]
fn a_client_gets_scans_and_commits_atomically() {
    let site = Site::new();
    let (_worker, client) = (start(site.worker(4)), site.client("overspill"));
    client.put("", "empty key").unwrap();
    assert_eq!(client.shard("").get("").unwrap().unwrap(), b"empty key");
    client.delete("").unwrap();
    assert_eq!(client.get("").unwrap(), None);

    let (shard, all) = (client.shard("ann"), Vec::from_iter((0..600).map(|n| format!("k{n:03}"))));
    let mut changes = Records::new(&Budget::default()).unwrap();
    all.iter().for_each(|key| changes.put(key, "v").unwrap());
    let refused = shard.commit_if(&changes, [("k000", None), ("k001", Some("v"))]).unwrap_err();
    assert!(refused.kind() == ErrorKind::Conflict && refused.to_string().contains("\"k001\""), "{refused}");
    assert_eq!(keys(&shard, Scan::all()), [""; 0]);
    shard.commit_if(&changes, [("k000", None::<&str>)]).unwrap();
    assert_eq!(keys(&shard, Scan::all()), all);
    assert_eq!(keys(&shard, Scan::range("k1", "k6").limit(300)), all[100..400]);
    assert_eq!(keys(&shard, Scan::prefix("k59").reverse().after("k592")), ["k591", "k590"]);
    assert_eq!(client.shards().map(|shard| keys(&shard, Scan::all()).len()).filter(|&count| count > 0).count(), 1);
}

#[test]
fn the_largest_key_and_value_pass_and_one_byte_more_is_refused() {
    let site = Site::new();
    let budget = Budget::builder().memory(4 << 20).build().unwrap();
    let (_worker, client) = (start(site.worker(1).budget(&budget)), site.client("overspill"));
    let (key, value) = ("k".repeat(16_383), vec![7; 512 << 10]);
    client.put("a", &value[..(256 << 10) - 2]).unwrap();
    client.put(&key, &value).unwrap();
    assert_eq!(keys(&client.shard(""), Scan::all()), ["a", &key]);
    let mut changes = Records::new(&Budget::default()).unwrap();
    changes.put(&key, &value).unwrap();
    client.shard("").commit_if(&changes, [(&key, Some(&value))]).unwrap();
    for refused in [client.put(format!("{key}k"), ""), client.put("k", [&value[..], &[7]].concat())] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::TooLarge);
    }
}

#[test]
fn a_transaction_larger_than_the_budget_commits_and_survives_moves() {
    const MEMORY_BYTES: u64 = 4 << 20;
    let (site, budgets) = (Site::new(), [(); 4].map(|()| Budget::builder().memory(MEMORY_BYTES).build().unwrap()));
    let value = |n: u64| {
        let mut bytes = vec![0; 1000];
        fastrand::Rng::with_seed(n).fill(&mut bytes);
        bytes
    };
    let first = start(site.worker(1).budget(&budgets[0]));
    let (shard, mut changes) = (site.client("overspill").shard(""), Records::new(&budgets[3]).unwrap());
    shard.put("doomed", "").unwrap();
    changes.delete("doomed").unwrap();
    (0..20_000_u64).for_each(|n| changes.put(n.to_be_bytes(), value(n)).unwrap());
    shard.commit(&changes).unwrap();
    let verify = || {
        let mut next = 0_u64..;
        for page in shard.scan(Scan::all()) {
            for (record, n) in page.unwrap().iter().zip(&mut next) {
                assert_eq!((record.key(), record.value()), (&n.to_be_bytes()[..], Some(&value(n)[..])));
            }
        }
        assert_eq!(next.start, 20_000);
    };
    // The second owner replays the change set and writes a checkpoint, from which the third loads.
    drop(first);
    let second = start(site.worker(1).budget(&budgets[1]).checkpoint_slots(1));
    verify();
    until("only the snapshot is left", || site.count("markers") > 0 && site.count("files") == 1);
    drop(second);
    let third = start(site.worker(1).budget(&budgets[2]));
    verify();
    drop((third, changes));
    for usage in budgets.map(|budget| budget.usage()) {
        assert!(
            usage.peak_memory_bytes() <= MEMORY_BYTES && usage.memory_bytes() == 0 && usage.temp_bytes() == 0,
            "{usage:?}"
        );
    }
}

#[test]
fn checkpoints_bound_the_log() {
    let site = Site::new();
    let (worker, client) = (start(site.worker(1).checkpoint_slots(10)), site.client("overspill"));
    for number in 0..300 {
        client.put("k", number.to_string()).unwrap();
        let fences = 1 + worker.status().assignment_version as usize;
        assert!(site.count("log") <= 4 * 10 + 2 * fences && site.count("files") <= 3);
    }
    drop(worker);
    let _next = start(site.worker(1));
    assert_eq!(client.get("k").unwrap().unwrap(), b"299");
}

/// Clusters with different names never hear of each other, so on one store each believes that it owns the shard.
#[test]
fn an_owner_that_was_replaced_unawares_is_stale_only_on_request() {
    let site = Site::new();
    let (_old, via_old) = (start(site.worker(1)), site.client("overspill"));
    via_old.put("k", "old").unwrap();
    let (_new, via_new) = (start(site.worker(1).settings(settings().name("rival"))), site.client("rival"));
    via_new.put("k", "new").unwrap();
    assert_eq!(via_old.with_consistency(Consistency::Stale).get("k").unwrap().unwrap(), b"old");
    assert_eq!(via_old.get("k").unwrap().unwrap(), b"new");
    // By taking the shard back for that read, the old owner has fenced the new one in turn.
    via_old.put("k", "newer").unwrap();
    let mut changes = Records::new(&Budget::default()).unwrap();
    changes.put("k", "lost update").unwrap();
    assert_eq!(via_new.shard("").commit_if(&changes, [("k", Some("new"))]).unwrap_err().kind(), ErrorKind::Conflict);
}

#[test]
fn a_busy_degraded_owner_yields_when_its_successor_asks() {
    let (site, minio) = (Site::new(), Minio::shared());
    let (store, proxy) = (minio.new_store(), Proxy::start(minio.address));
    let (busy, client) = (start(site.on_s3(&store, minio.endpoint())), site.client("overspill"));
    client.put("k", "0").unwrap();
    // It can no longer read the assignment, but clients still reach it.
    site.server.request("$KV.overspill-assignment.assignment", "junk");
    until("the owner is degraded", || busy.status().state == State::Degraded);
    // Before each of the successor's fences the owner commits, for as long as it will.
    let impatient = client.with_timeout(Duration::from_secs(2)).unwrap();
    proxy.set_rule(move |request| {
        if request.starts_with("PUT") && request.contains("/log/") {
            while !busy.status().shards.is_empty() && impatient.put("k", "busy").is_err() {}
        }
        Fate::Pass
    });
    let _successor = start(site.on_s3(&store, proxy.endpoint()).settings(settings().name("rival")));
    assert_eq!(site.client("rival").get("k").unwrap().unwrap(), b"busy");
    assert!(proxy.take_traffic().0.iter().any(|request| request.contains("/yield/")));
    proxy.set_rule(|_| Fate::Pass);
}

#[test]
fn a_commit_whose_reply_from_s3_is_lost_is_applied_once() {
    static CUT_OFF: AtomicBool = AtomicBool::new(false);
    let (site, minio) = (Site::new(), Minio::shared());
    let proxy = Proxy::start(minio.address);
    let (worker, client) = (start(site.on_s3(&minio.new_store(), proxy.endpoint())), site.client("overspill"));
    client.put("k", "0").unwrap();
    let mut lost = false;
    proxy.set_rule(move |request| match request.starts_with("PUT") {
        _ if CUT_OFF.load(SeqCst) => Fate::Refuse,
        true if !std::mem::replace(&mut lost, true) => {
            CUT_OFF.store(true, SeqCst);
            Fate::LoseReply
        }
        _ => Fate::Pass,
    });
    let mut changes = Records::new(&Budget::default()).unwrap();
    changes.put("k", "1").unwrap();
    thread::scope(|scope| {
        // Applied a second time, it would conflict with itself.
        scope.spawn(|| client.shard("").commit_if(&changes, [("k", Some("0"))]).unwrap());
        until("the owner closes the shard", || CUT_OFF.load(SeqCst) && worker.status().shards.is_empty());
        CUT_OFF.store(false, SeqCst);
    });
    assert_eq!(client.get("k").unwrap().unwrap(), b"1");
}

#[test]
fn a_commit_that_reaches_no_worker_fails_plainly_and_one_left_unanswered_is_unknown() {
    let mut site = Site::new();
    let worker = site.worker(1).build().unwrap();
    let mut client = None;
    until("it connects", || {
        client = Client::connect(&site.server.nats(), "overspill", Duration::from_secs(2)).ok();
        client.is_some()
    });
    let client = client.unwrap();
    // On a busy machine the last copy may still be on its way when time runs out.
    until("the failure is plain", || client.put("k", "v").unwrap_err().kind() == ErrorKind::Io);
    site.server.kill();
    assert_eq!(client.put("k", "v").unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    drop(worker);
}

#[test]
fn a_worker_refuses_a_store_that_is_not_its_clusters() {
    let (site, elsewhere) = (Site::new(), TempDir::new().unwrap());
    let _first = start(site.worker(2));
    assert!(site.worker(3).build().unwrap_err().to_string().contains("2 shards"));
    let stray = || Worker::builder(&site.server.nats(), elsewhere.path().to_str().unwrap()).build();
    until("the stray hears the first", || stray().is_err_and(|error| error.to_string().contains("another store")));
}

#[test]
fn a_store_that_ignores_create_if_absent_is_refused() {
    let (site, listener) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ =
                client.write_all(b"HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
            let _ = io::copy(&mut client, &mut io::sink());
        }
    });
    let error = site.on_s3("s3://careless", endpoint).build().unwrap_err();
    assert!(error.to_string().contains("overwrote an object"), "{error}");
}

#[test]
fn a_client_gets_more_claims_than_fit_in_one_message() {
    let site = Site { server: Server::with_config("max_payload: 4096"), ..Site::new() };
    let (worker, client) = (start(site.worker(50)), site.client("overspill"));
    until("every shard is served", || worker.status().shards.len() == 50);
    let claims = client.claims().unwrap();
    assert!(claims.iter().map(|claim| claim.partition.clone()).eq(client.shards().map(|it| it.shard().to_string())));
    assert!(claims.iter().all(|claim| claim.owner == worker.status().id));
}
