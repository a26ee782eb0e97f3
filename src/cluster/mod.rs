//! Shards over NATS workers.
