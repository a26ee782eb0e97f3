//! An operator's ordinary accidents with the store and the settings.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::failures::{FLAGS, Load, PROGRAM};
use crate::fleet::Fleet;
use crate::minio::Minio;
use crate::proxy::{Fate, Proxy};
use crate::server::until;

/// One worker, which holds `k`.
fn with_data() -> (Fleet, u32) {
    let mut fleet = Fleet::new(PROGRAM, None, 2, FLAGS);
    let (pid, _) = fleet.spawn();
    fleet.client().put("k", "kept").unwrap();
    (fleet, pid)
}

fn store_id(store: &Path) -> String {
    let root: Value = serde_json::from_slice(&fs::read(store.join("overspill-shards/root.json")).unwrap()).unwrap();
    root["id"].to_string()
}

fn tie(fleet: &Fleet) -> Value {
    fleet.server.request("$JS.API.DIRECT.GET.KV_overspill-assignment.$KV.overspill-assignment.store", "")
}

#[test]
fn a_store_that_is_moved_away_takes_no_write_until_it_is_back() {
    let (fleet, _) = with_data();
    let [here, away] = ["store", "away"].map(|name| fleet.dir.path().join(name));
    // A share that is not mounted leaves an empty folder.
    for leaves_mount_point in [false, true] {
        fs::rename(&here, &away).unwrap();
        if leaves_mount_point {
            fs::create_dir(&here).unwrap();
        }
        assert_eq!(fleet.run("cluster put lost x --timeout 1s").0, 1);
        for line in ["cluster status", "cluster get k --timeout 1s"] {
            until("the cause is named", || matches!(fleet.run(line), (1, text) if text.contains("is gone")));
        }
        until("the worker logs it", || fleet.log().contains("could not use the store"));
        assert_eq!(fs::read_dir(&here).ok().map(Iterator::count), leaves_mount_point.then_some(0));

        fs::rename(&away, &here).unwrap();
        assert_eq!(fleet.client().get("k").unwrap().unwrap(), b"kept");
        fleet.client().put("later", "x").unwrap();
        until("the status is good again", || fleet.run("cluster status").0 == 0);
    }
    assert!(fleet.log().contains("the store works again"));
}

#[test]
fn a_worker_that_alone_cannot_write_gives_its_shards_up_and_later_gets_them_back() {
    let minio = Minio::shared();
    let (mut fleet, proxy) = (Fleet::new(PROGRAM, Some(minio), 4, FLAGS), Proxy::start(minio.address));
    fleet.spawn();
    let mut command = fleet.worker();
    command.env("AWS_ENDPOINT_URL", proxy.endpoint());
    let cut_off = fleet.adopt(command);
    fleet.settle(2);
    let load = Load::start(&fleet);

    proxy.set_rule(|request| if request.starts_with("PUT") { Fate::Refuse } else { Fate::Pass });
    load.advance();
    until("the other serves everything", || {
        let workers = fleet.client().workers().unwrap();
        workers.iter().any(|worker| worker.pid != cut_off && worker.shards.len() == 4)
            && matches!(fleet.run("cluster status"), (1, text) if text.contains("error: the store fails for 1 of 2"))
    });
    proxy.set_rule(|_| Fate::Pass);
    fleet.settle(2);
    load.verify();
}

#[test]
fn a_mistyped_store_is_refused_unless_the_cluster_starts_afresh() {
    let (mut fleet, pid) = with_data();
    let (id, typo) = (store_id(&fleet.dir.path().join("store")), fleet.dir.path().join("stoer"));
    assert_eq!(fleet.log().matches("created a new store").count(), 1);
    assert!(fleet.refused("--store stoer --start-afresh").contains("stop them all"));
    assert!(fleet.end(pid, "TERM"));
    let said = fleet.refused("--store stoer");
    assert!(
        [&format!("/store (ID {id})"), "/stoer", "--start-afresh"].iter().all(|part| said.contains(part)),
        "{said}"
    );
    assert!(!typo.exists());

    let (pid, _) = fleet.spawn_with("--store stoer --shards 1 --start-afresh");
    let client = fleet.client();
    assert_eq!((client.get("k").unwrap(), client.claims().unwrap().len()), (None, 1));
    assert!(fleet.end(pid, "TERM"));
    let said = fleet.refused("");
    assert!(said.contains(&id) && said.contains(&store_id(&typo)), "{said}");
}

#[test]
fn a_cluster_without_a_record_of_its_store_gets_one_but_never_for_an_empty_store() {
    let (mut fleet, pid) = with_data();
    let (recorded, forget) = (tie(&fleet), json!({ "filter": "$KV.overspill-assignment.store" }));
    let forget =
        |fleet: &Fleet| fleet.server.request("$JS.API.STREAM.PURGE.KV_overspill-assignment", &forget)["purged"] == 1;
    assert_eq!(recorded["store"]["id"].to_string(), store_id(&fleet.dir.path().join("store")));
    assert!(forget(&fleet));
    until("the running worker writes it again", || forget(&fleet));
    assert!(fleet.end(pid, "TERM"));

    forget(&fleet);
    assert!(fleet.refused("--store stoer").contains("--start-afresh"));
    fleet.spawn();
    assert_eq!(fleet.client().get("k").unwrap().unwrap(), b"kept");
    assert_eq!(tie(&fleet), recorded);
}

#[test]
fn a_copy_of_the_store_works_once_nobody_serves_the_original() {
    let (mut fleet, pid) = with_data();
    fleet.settle(1);
    assert!(Command::new("cp").args(["-R", "store", "restored"]).current_dir(&fleet.dir).status().unwrap().success());
    assert!(fleet.refused("--store restored").contains("is a copy of the store"));
    assert!(fleet.end(pid, "TERM"));
    fleet.spawn_with("--store restored");
    assert_eq!(fleet.client().get("k").unwrap().unwrap(), b"kept");
}

#[test]
fn other_settings_are_refused_and_change_no_bucket_while_a_worker_lives() {
    let (mut fleet, pid) = with_data();
    let lease =
        |fleet: &Fleet| fleet.server.request("$JS.API.STREAM.INFO.KV_overspill-ids", "")["config"]["max_age"].take();
    let said = fleet.refused("--set id_lease=9s --strategy weighted");
    assert!(said.contains("id_lease is 4s there and 9s here, strategy is sticky there and weighted here"), "{said}");
    assert_eq!(lease(&fleet), 4_000_000_000_u64);

    fleet.end(pid, "KILL");
    fleet.spawn_with("--set id_lease=9s");
    assert_eq!(fleet.client().get("k").unwrap().unwrap(), b"kept");
    assert_eq!(lease(&fleet), 9_000_000_000_u64);
}

#[test]
fn a_store_that_never_answers_is_reported_and_holds_up_no_stop() {
    let mut fleet = Fleet::new(PROGRAM, None, 2, &format!("{FLAGS} --set operation_timeout=3s"));
    let (pid, _) = fleet.spawn();
    fleet.settle(1);
    // Opening a pipe blocks, as everything does on a share whose server is down.
    assert!(Command::new("mkfifo").arg("pipe").current_dir(&fleet.dir).status().unwrap().success());
    fs::rename(fleet.dir.path().join("pipe"), fleet.dir.path().join("store/overspill-shards/root.json")).unwrap();
    assert_eq!(fleet.run("cluster put k v --timeout 1s").0, 1);
    until("it is named", || matches!(fleet.run("cluster status"), (1, text) if text.contains("did not answer within")));
    assert!(fleet.end(pid, "TERM"));
}
