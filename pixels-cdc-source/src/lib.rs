//! The change stream of [Pixels](https://github.com/pixelsdb/pixels) as an async stream of Arrow
//! batches, with a durable spool.
//!
//! To keep a table current, give a [`CdcSourceBuilder`] to a [`Pipeline`](change_stream::Pipeline). To
//! take the batches yourself:
//!
//! ```
//! use std::sync::Arc;
//!
//! use futures::TryStreamExt;
//! use pixels_cdc_source::{
//!     CancellationToken, CdcSource, Operation, Simulator, Trigger,
//!     arrow::array::{Int64Array, RecordBatch},
//!     pixels_metadata::{Column, PixelsType, TableDefinition},
//! };
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let checkpoint = tempfile::tempdir()?;
//! let columns = vec![Column::new("id", PixelsType::BigInt)];
//! let table = Arc::new(TableDefinition::new("shop", "item", columns, ["id"])?);
//!
//! let server = Simulator::builder().table(table.clone()).start().await?;
//! let rows = RecordBatch::try_new(table.schema(), vec![Arc::new(Int64Array::from(vec![1, 2]))])?;
//! server.publish("shop", "item", &rows, &[Operation::Insert; 2]).await?;
//!
//! let source = CdcSource::builder(server.polling_endpoint(), table)
//!     .spool(checkpoint.path())
//!     .open()
//!     .await?;
//! let handle = source.handle();
//! // A sink that has committed an offset under `source.id()` passes it here.
//! let changes = source.resume_after(None).await?;
//!
//! let mut groups = changes.groups(Trigger::AvailableNow, CancellationToken::new());
//! while let Some(group) = groups.try_next().await? {
//!     for batch in &group {
//!         // Commit `batch.rows` together with `batch.last_offset`, and only then release it.
//!         handle.release(batch.last_offset).await?;
//!     }
//! }
//! handle.close().await?;
//! assert_eq!(handle.stats().inserts, 2);
//! # Ok(())
//! # }
//! ```
//!
//! # Columns
//!
//! A batch has the table's columns, then [`OP_COLUMN`], [`TXN_ID_COLUMN`], [`TOTAL_ORDER_COLUMN`],
//! [`DATA_COLLECTION_ORDER_COLUMN`], [`PREVIOUS_KEY_COLUMN`] and [`UNCHANGED_COLUMN`]. A delete
//! carries only its key and its [sequence columns](CdcSourceBuilder::sequence_columns). The table's
//! columns may grow from one batch to the next.
//!
//! A server sends a value in the [form](ColumnForm) that the source database suggests. Where the
//! column's values leave that in doubt, the stream fails until the form is
//! [declared](CdcSourceBuilder::column_form).
//!
//! # Ordering
//!
//! Every record gets the next offset, from 1. The records of a bucket, and so those of a key, keep
//! the order in which the server sent them. That is the only order: the transaction columns start
//! again in every transaction and must not be sorted on.
//!
//! # Durability
//!
//! A poll removes its records from the server for good. With a spool, a reply is synced to storage
//! before it is decoded and before its buckets are polled again, and stays there until it is
//! [released](SourceHandle::release). A sink that commits offsets with its rows and
//! [resumes](CdcSource::resume_after) after them applies each spooled record exactly once. A reply
//! that is in flight when the process or the link dies is lost, and counts as a
//! [possible gap](Stats::possible_gaps). Without a spool, whatever is not committed dies with the
//! process.
//!
//! # Cancellation
//!
//! Polls run in tasks of their own and are never cancelled. Dropping a `next()` future loses
//! nothing. Dropping the stream stops polling, and the replies in flight still reach the spool;
//! [`SourceHandle::close`] waits for them.
//!
//! # Features
//!
//! `simulator` adds `Simulator`, which serves both Pixels services on loopback. `datafusion` adds
//! `PixelsTableFactory`, the stream as a SQL table. `tls` allows `https://` endpoints.

mod arguments;
mod batch;
mod blocking;
mod buckets;
mod builder;
mod changes;
mod client;
mod columns;
mod decode;
mod error;
mod evolution;
mod form;
mod handle;
mod in_flight;
mod key_changes;
mod metrics;
mod open;
mod pipeline;
mod poll;
mod progress;
mod proto;
mod pull;
mod record;
mod replay;
mod settings;
mod shard;
#[cfg(feature = "simulator")]
mod simulator;
mod source;
mod spool;
#[cfg(feature = "datafusion")]
mod sql;
mod target_columns;
mod tasks;
mod url;
mod wire;

pub use arrow;
pub use bytes;
pub use change_stream;
#[cfg(feature = "datafusion")]
pub use datafusion;
pub use object_store;
pub use pixels_metadata;
pub use tokio_util::sync::CancellationToken;

pub use batch::ChangeBatch;
pub use buckets::BucketColumn;
pub use builder::CdcSourceBuilder;
pub use change_stream::{ErrorKind, Groups, OnBadRecord, Trigger, UNAVAILABLE_VALUE};
pub use changes::Changes;
pub use columns::{
    DATA_COLLECTION_ORDER_COLUMN, OP_COLUMN, PREVIOUS_KEY_COLUMN, TOTAL_ORDER_COLUMN,
    TRANSACTION_COLUMNS, TXN_ID_COLUMN, UNCHANGED_COLUMN, change_schema,
};
pub use decode::{
    DecimalForm, DecodeOptions, Decoder, MAX_RECORD_BYTES, MAX_REPLY_BYTES, MAX_VALUE_BYTES,
};
pub use error::{Error, Result};
pub use form::ColumnForm;
pub use handle::{SourceHandle, Stats};
pub use key_changes::join_key_changes;
pub use pull::pull;
pub use record::{Operation, RawRecord, Record, Transaction};
pub use replay::{Replay, ReplayReport};
pub use settings::OnReplacedTarget;
pub use shard::Shard;
#[cfg(feature = "simulator")]
pub use simulator::{EncodedChanges, LedgerEntry, Simulator, SimulatorBuilder};
pub use source::CdcSource;
#[doc(hidden)]
pub use spool::scan_segment;
pub use spool::{DeadLetter, SpoolInfo, SpoolLocation};
#[cfg(feature = "datafusion")]
pub use sql::{PixelsQuery, PixelsTableFactory};
pub use url::TableUrl;
