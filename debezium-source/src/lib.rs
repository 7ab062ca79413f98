//! Debezium's change events as Arrow changes.
//!
//! [`DebeziumFiles`] reads a file, or a folder of them, with a `{"topic", "key", "value"}` object on
//! each line, and gives a [`Source`](change_stream::Source) for each table.
//!
//! ```no_run
//! use change_stream::{CancellationToken, Discard, Pipeline, Trigger};
//! use debezium_source::DebeziumFiles;
//!
//! # async fn read() -> change_stream::Result<()> {
//! for table in DebeziumFiles::new("events").new_tables().await? {
//!     Pipeline::new(table, Discard).trigger(Trigger::AvailableNow).run(CancellationToken::new()).await?;
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Events are JSON, with or without their schemas. Without them, the table must exist, and its types
//! say how to read the values.
//!
//! The `kafka` feature adds `DebeziumKafka`, which does the same for topics, and reads Avro too.

#[cfg(feature = "kafka")]
mod avro;
mod batcher;
mod connect_schema;
mod decoder;
mod event;
mod files;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
#[cfg(feature = "kafka")]
mod kafka;
mod reading;
mod shape;
mod source;
mod topics;

pub use files::DebeziumFiles;
#[cfg(feature = "kafka")]
pub use kafka::DebeziumKafka;
pub use reading::Form;
pub use source::DebeziumSource;

/// Why one record cannot be read.
type Problem = String;
