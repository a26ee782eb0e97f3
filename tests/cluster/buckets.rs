//! Faults of the server and its buckets.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use overspill::cluster::{Manager, NatsOptions, State};
use serde_json::json;

use crate::manager::Diary;
use crate::server::*;

const BUCKETS: [&str; 5] = ["ids", "heartbeats", "election", "assignment", "claims"];

fn create_bucket(server: &Server, name: &str, storage: &str) {
    let config = json!({
        "name": format!("KV_{name}"), "subjects": [format!("$KV.{name}.>")], "storage": storage,
        "max_msgs_per_subject": 1, "max_age": 1_000_000_000,
    });
    assert!(server.request(&format!("$JS.API.STREAM.CREATE.KV_{name}"), config)["error"].is_null());
}

#[test]
fn a_claim_bucket_that_would_expire_is_corrected_and_one_in_memory_is_refused() {
    let server = Server::start();
    create_bucket(&server, "mine", "file");
    // It announces no changes either, so this also runs on polling alone.
    let builder = || server.manager(4).settings(settings().handoff(true).claim_bucket("mine"));
    let mut managers = start_all([builder()]);
    managers.extend(start_all([builder()]));
    until_shared(&managers, 4);
    assert_eq!(server.request("$JS.API.STREAM.INFO.KV_mine", "")["config"]["max_age"], 0);

    create_bucket(&server, "volatile", "memory");
    let refused = server.manager(1).settings(settings().assignment_bucket("volatile")).build().unwrap().start();
    assert!(refused.unwrap_err().to_string().contains("volatile is kept in memory"));
}

#[test]
fn buckets_keep_their_subjects() {
    let server = Server::start();
    let managers = start_all([server.manager(1).settings(settings().handoff(true))]);
    until_shared(&managers, 1);
    let partition = managers[0].assignment().partitions()[0].id().to_owned();
    for (bucket, key) in BUCKETS.into_iter().zip(["worker-0", "worker-0", "leader", "assignment", &partition]) {
        let stream = format!("KV_overspill-{bucket}");
        let value = server.request(&format!("$JS.API.DIRECT.GET.{stream}.$KV.overspill-{bucket}.{key}"), "");
        assert_eq!(value["version"], 1, "{bucket}");
    }
    let claims = server.request("$JS.API.STREAM.INFO.KV_overspill-claims", "");
    assert_eq!(claims["config"]["republish"]["dest"], "overspill.changed.overspill-claims.>");
}

#[test]
fn deleted_buckets_are_noticed_and_come_back() {
    let (server, diary) = (Server::start(), Diary::default());
    let builder = || server.manager(6).settings(settings().handoff(true)).hooks(diary.clone());
    let managers = start_all([builder(), builder()]);
    until_shared(&managers, 6);
    let version = managers[0].assignment().version();
    for bucket in BUCKETS {
        assert_eq!(server.request(&format!("$JS.API.STREAM.DELETE.KV_overspill-{bucket}"), "")["success"], true);
    }
    until("the loss is reported", || diary.find("had vanished").is_some());
    until("a higher version is out", || managers.iter().all(|it| it.assignment().version() > version));
    until("the claims are back", || managers[0].claims().is_ok_and(|claims| claims.len() == 6));
    until_shared(&managers, 6);
}

#[test]
fn a_restart_of_the_server_degrades_workers_and_loses_no_bucket() {
    let (mut server, diary) = (Server::start(), Diary::default());
    let settings = settings().handoff(true).alert_info(Duration::from_millis(100)).recovery_grace(PATIENCE * 2);
    let builder = || server.manager(6).settings(settings.clone()).hooks(diary.clone());
    let managers = start_all([builder(), builder()]);
    until_shared(&managers, 6);
    server.kill();
    assert!(managers.iter().all(|manager| manager.wait_for_state(State::Degraded, PATIENCE)));
    until("an alert is raised", || diary.find("alert Info").is_some());
    until_shared(&managers, 6);
    server.revive();
    assert!(managers.iter().all(|manager| manager.wait_for_state(State::Stable, PATIENCE)));
    assert!(managers.iter().all(Manager::in_recovery_grace));
    assert_eq!(diary.find("had vanished"), None);
    until_shared(&managers, 6);
}

#[test]
fn a_manager_with_other_leases_changes_no_bucket_of_a_live_cluster() {
    let (server, patient) = (Server::start(), settings().id_lease(PATIENCE * 2).heartbeat_expiry(PATIENCE));
    let live = start_all([server.manager(1).settings(patient)]);
    let refused = server.manager(1).build().unwrap().start().unwrap_err().to_string();
    assert!(refused.contains("entries of overspill-ids last 240s, not 4s"), "{refused}");
    let lease = || server.request("$JS.API.STREAM.INFO.KV_overspill-ids", "")["config"]["max_age"].take();
    assert_eq!(lease(), 240_000_000_000_u64);
    drop(live);
    start_all([server.manager(1)]);
    assert_eq!(lease(), 4_000_000_000_u64);
}

/// nats-server 2.9 never gives this answer, so a relay puts its code in the place of "stream not found".
#[test]
fn a_start_outwaits_a_stream_that_is_offline() {
    const OFFLINE_REPLIES: usize = 10;
    let (server, relay) = (Server::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let nats = NatsOptions::new(format!("nats://{}", relay.local_addr().unwrap()));
    let (address, (changed, changes)) = (server.url().replace("nats://", ""), mpsc::channel());
    thread::spawn(move || {
        let (mut client, upstream) = (relay.accept()?.0, TcpStream::connect(address)?);
        let (mut requests, mut to_server) = (client.try_clone()?, upstream.try_clone()?);
        thread::spawn(move || io::copy(&mut requests, &mut to_server));
        let mut left = OFFLINE_REPLIES;
        for line in BufReader::new(upstream).lines() {
            let line = line?;
            let sent = line.replacen(r#""err_code":10059"#, r#""err_code":10194"#, left);
            if sent != line {
                left -= 1;
                changed.send(()).unwrap();
            }
            client.write_all(format!("{sent}\r\n").as_bytes())?;
        }
        io::Result::Ok(())
    });
    let managers = start_all([Manager::builder(&nats, partitions(2)).settings(settings())]);
    until_shared(&managers, 2);
    assert_eq!(changes.try_iter().count(), OFFLINE_REPLIES);
}
