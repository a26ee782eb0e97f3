//! The built-in consumers of a JetStream stream.

use std::collections::BTreeSet;
use std::sync::Arc;

use overspill::cluster::{CallbackError, Manager, Message, Partition, StreamConsumer};
use parking_lot::Mutex;
use serde_json::json;

use crate::server::*;

/// The worker, partition and number of each message, in the order of handling.
type Seen = Arc<Mutex<Vec<(usize, Option<String>, u32)>>>;

fn handler(seen: &Seen, worker: usize) -> impl Fn(&Message) -> Result<(), CallbackError> + use<> {
    let (seen, failed) = (seen.clone(), Mutex::new(false));
    move |message| {
        if !std::mem::replace(&mut *failed.lock(), true) {
            return Err("each worker's first attempt fails".into());
        }
        let number = str::from_utf8(message.payload())?.parse()?;
        seen.lock().push((worker, message.partition().map(String::from), number));
        Ok(())
    }
}

fn server_with_stream() -> Server {
    let server = Server::start();
    server.request("$JS.API.STREAM.CREATE.orders", json!({ "name": "orders", "subjects": ["orders.>"] }));
    server
}

#[test]
fn a_partitions_messages_follow_it_in_order() {
    follow_in_order(["north.east", "*"]);
}

#[test]
fn the_longest_ids_get_consumers_of_their_own_though_they_differ_only_at_the_end() {
    follow_in_order(["a", "b"].map(|end| "é".repeat(127) + end).each_ref().map(String::as_str));
}

fn follow_in_order(ids: [&str; 2]) {
    let (server, seen) = (server_with_stream(), Seen::default());
    let builder = |worker| {
        let consumer =
            StreamConsumer::partitioned(&server.nats(), "orders", "pack", "orders.{partition}", handler(&seen, worker));
        let builder = Manager::builder(&server.nats(), ids.map(Partition::new).to_vec());
        builder.settings(settings().handoff(true)).consumer(consumer.unwrap())
    };
    let publish = |numbers: std::ops::Range<u32>| {
        for (number, id) in numbers.flat_map(|number| ids.map(|id| (number, id))) {
            server.request(&format!("orders.{}", StreamConsumer::token(id)), number);
        }
    };
    let mut managers = start_all([builder(0)]);
    publish(0..10);
    managers.extend(start_all([builder(1)]));
    until_shared(&managers, 2);
    publish(10..20);
    until("all are handled", || seen.lock().iter().filter(|(.., number)| *number == 19).count() == 2);
    for id in ids {
        let mut numbers: Vec<_> = seen.lock().iter().filter(|it| it.1.as_deref() == Some(id)).map(|it| it.2).collect();
        numbers.dedup();
        assert_eq!(numbers, Vec::from_iter(0..20));
    }
    assert!(seen.lock().iter().any(|(worker, ..)| *worker == 1));
}

#[test]
fn a_broadcast_reaches_every_worker_even_one_without_partitions() {
    let (server, seen) = (server_with_stream(), Seen::default());
    let consumer =
        |worker| StreamConsumer::broadcast(&server.nats(), "orders", "all", "orders.>", handler(&seen, worker));
    let _managers = start_all([0, 1].map(|worker| server.manager(1).consumer(consumer(worker).unwrap())));
    (0..3).for_each(|number| _ = server.request("orders.any", number));
    until("both have all three", || BTreeSet::from_iter(seen.lock().iter()).len() == 6);
}
