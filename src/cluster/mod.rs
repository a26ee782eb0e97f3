//! Workers that share partitions over NATS JetStream.

mod coordination;
mod manager;
mod nats;
mod partition;
mod settings;
mod strategy;

pub use self::coordination::{Alert, AlertLevel, Claim, ClaimState, State};
pub use self::manager::{
    CallbackError, Consumer, Election, Hooks, Incoming, Manager, ManagerBuilder, Source, UpdatableSource, Watcher,
};
pub use self::nats::{Message, Nats, StreamConsumer};
pub use self::partition::{Assignment, Partition, WorkerId};
pub use self::settings::Settings;
pub use self::strategy::{ConsistentHash, RoundRobin, Sticky, Strategy, Weighted};
