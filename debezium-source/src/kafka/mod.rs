//! Events in Kafka's topics.

mod cluster;
mod identity;
mod key_changes;
mod order;
mod partitions;
mod reader;
mod registry;
mod search;

#[cfg(feature = "internals")]
pub(crate) use order::Stamp;
pub use search::DebeziumKafka;
