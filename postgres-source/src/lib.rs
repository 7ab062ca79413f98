//! Postgres tables as Arrow changes: a consistent copy of each, and then logical replication.
//!
//! A [`Replication`] reads one slot, and gives a [`Source`](change_stream::Source) for each table.
//!
//! ```no_run
//! use change_stream::{CancellationToken, Discard, Pipeline, Pipelines};
//! use futures::StreamExt;
//! use postgres_source::{Address, Replication};
//!
//! # async fn mirror() -> change_stream::Result<()> {
//! let address = Address::parse("postgres://me@localhost/shop")?;
//! let mut replication = Replication::builder(address, "lake").connect().await?;
//! let tables = replication.new_tables().await?;
//! let pipelines = Pipelines::new(tables.into_iter().map(|table| Pipeline::new(table, Discard)));
//! let mut running = pipelines.run(CancellationToken::new());
//! while let Some((_name, outcome)) = running.next().await {
//!     outcome?;
//! }
//! replication.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! Each commit records its position in the WAL, and the slot never passes the position of any table.
//! So nothing else is stored, and a table that the slot has passed is known to have a gap.

mod catalog;
mod copy;
mod error;
mod evolution;
mod feed;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod partitions;
mod replication;
mod rows;
mod server;
mod source;
mod stream;
mod wire;

pub use error::ServerError;
pub use replication::{Replication, ReplicationBuilder};
pub use source::PostgresSource;
pub use wire::Address;
