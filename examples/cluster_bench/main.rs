//! Measures a cluster of real worker processes on this machine, and prints Markdown tables.
//!
//! ```text
//! cargo build --release --features cluster --bin overspill --example cluster_bench
//! target/release/examples/cluster_bench strategies|speed|failover|handover
//! ```
//!
//! It starts its own nats-server and MinIO, which `.ci/install-nats` and `.ci/install-minio` install.

#[cfg(all(feature = "cluster", unix))]
#[allow(dead_code)]
#[path = "../../tests/cluster/fleet.rs"]
mod fleet;
#[cfg(all(feature = "cluster", unix))]
mod measure;
#[cfg(all(feature = "cluster", unix))]
#[allow(dead_code)]
#[path = "../../tests/publish/minio.rs"]
mod minio;
#[cfg(all(feature = "cluster", unix))]
#[allow(dead_code)]
#[path = "../../tests/cluster/server.rs"]
mod server;

fn main() -> Result<(), &'static str> {
    #[cfg(all(feature = "cluster", unix))]
    if let Some(measurement) = std::env::args().nth(1).and_then(|name| measure::named(&name)) {
        measurement();
        return Ok(());
    }
    Err("build with --features cluster, and give strategies, speed, failover or handover")
}
