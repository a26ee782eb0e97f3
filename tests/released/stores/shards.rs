//! Two shards in a folder, served each time by a new worker on a new NATS server.

use std::fs;
use std::path::Path;

use overspill::cluster::{Client, Worker};
use overspill::{Records, Scan};

use super::{budget, changes, contents_after, contents_of, key};
use crate::server::{PATIENCE, Server, settings, until};

const CHECKPOINT_SLOTS: u64 = 8;

fn serve(folder: &Path, checkpoint_slots: u64, work: impl FnOnce(&Client)) {
    let server = Server::start();
    let builder = Worker::builder(&server.nats(), folder.join("shards").to_str().unwrap()).shards(2);
    let worker = builder.settings(settings()).checkpoint_slots(checkpoint_slots).build().unwrap();
    worker.start().unwrap();
    work(&Client::connect(&server.nats(), "overspill", PATIENCE).unwrap());
    worker.stop().unwrap();
}

/// The first shard ends with a checkpoint. The second has none, and keeps a large commit's file in its log.
pub fn write(folder: &Path, round: u32) {
    let markers = || fs::read_dir(folder.join("shards/overspill-shards/s0000/markers")).map_or(0, Iterator::count);
    let markers_before = markers();
    let mut staged = Records::new(&budget()).unwrap();
    staged.batch(changes(round).map(|(number, value)| (key(number), value))).unwrap();
    serve(folder, CHECKPOINT_SLOTS, |client| {
        let first = client.shards().next().unwrap();
        first.commit(&staged).unwrap();
        (0..CHECKPOINT_SLOTS).for_each(|_| first.delete("absent").unwrap());
        until("the first shard has a new checkpoint", || markers() > markers_before);
    });
    serve(folder, u64::MAX, |client| {
        client.shards().last().unwrap().commit(&staged).unwrap();
        client.shards().for_each(|shard| shard.put("round", round.to_string()).unwrap());
    });
}

pub fn check(folder: &Path, last_round: u32) {
    let mut expected = contents_after(last_round);
    expected.insert("round".into(), last_round.to_string());
    serve(folder, u64::MAX, |client| {
        let shards = client.shards().map(|shard| contents_of(shard.scan(Scan::all())) == expected);
        assert_eq!(Vec::from_iter(shards), [true; 2]);
    });
}
