//! Past one machine: workers share shards over NATS JetStream, and the data follows through an object store.
//!
//! A [`Worker`] serves its share of the shards, and a [`Client`] reads and writes them. NATS decides who *should* own
//! a shard; the object store's create-if-absent decides who *can* commit to it. The coordination is also public on
//! its own, as a [`Manager`] for partitions of any kind. Every call blocks, and none needs an async runtime.
//!
//! ```text
//! client   put greeting hello    the key hashes to shard 42, so the request goes to that shard's subject in NATS
//! owner    creates the next numbered object in the shard's log, and only then answers
//! owner    dies                  the leader gives the shard to another worker, which replays the log
//! client   get greeting          hello
//! ```

mod changes;
mod client;
mod coordination;
mod manager;
mod nats;
mod partition;
mod settings;
mod shard;
mod status;
mod strategy;
mod wire;
mod worker;

pub use self::client::{Client, Consistency, ShardClient, ShardPages};
pub use self::coordination::{Alert, AlertLevel, Claim, ClaimState, State};
pub use self::manager::{
    CallbackError, Consumer, Election, Hooks, Incoming, Manager, ManagerBuilder, Source, UpdatableSource, Watcher,
};
pub use self::nats::{Message, NatsOptions, StreamConsumer};
pub use self::partition::{Assignment, Partition, WorkerId};
pub use self::settings::Settings;
pub use self::status::WorkerStatus;
pub use self::strategy::{ConsistentHash, RoundRobin, Sticky, Strategy, Weighted};
pub use self::worker::{Worker, WorkerBuilder};
