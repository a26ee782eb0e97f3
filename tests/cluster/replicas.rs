//! Workers on a NATS cluster of three servers.

use crate::failures::{FLAGS, Load, PROGRAM};
use crate::fleet::Fleet;
use crate::server::Server;

#[test]
fn workers_that_start_together_all_join_and_outlive_a_server() {
    let mut servers = Server::three();
    let urls = Vec::from_iter(servers.iter().map(Server::url)).join(",");
    let mut fleet = Fleet::new(PROGRAM, None, 6, &format!("{FLAGS} --set replicas=3 --nats {urls}"));
    fleet.server = servers.remove(0);
    (0..3).for_each(|_| _ = fleet.spawn());
    fleet.settle(3);
    let load = Load::start(&fleet);

    servers[0].kill();
    load.advance();
    // With a server down, a worker joins and another is replaced.
    fleet.spawn();
    let leader = fleet.settle(4).into_iter().find(|worker| worker.is_leader).unwrap();
    fleet.end(leader.pid, "KILL");
    load.advance();
    fleet.settle(3);
    load.verify();
}
