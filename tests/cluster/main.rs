//! The cluster against real servers, which the tests start on loopback. `.ci/install-nats` installs nats-server.
#![cfg(all(feature = "cluster", feature = "cli", unix))]

mod access;
mod buckets;
mod consumers;
mod manager;
mod server;
