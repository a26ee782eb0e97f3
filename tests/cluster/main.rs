//! The cluster against real servers, which the tests start on loopback. `.ci/install-nats` installs nats-server.
#![cfg(all(feature = "cluster", feature = "cli", unix))]

mod access;
mod accidents;
mod buckets;
mod command;
mod consumers;
mod failures;
mod fleet;
mod load;
mod manager;
#[allow(dead_code)]
#[path = "../publish/minio.rs"]
mod minio;
mod monitoring;
#[allow(dead_code)]
#[path = "../publish/proxy.rs"]
mod proxy;
mod replicas;
mod server;
mod workers;
