//! Merges any stream of Arrow changes into a Delta table by key, at a cost that follows the batch
//! rather than the table.
//!
//! ```
//! use std::sync::Arc;
//!
//! use delta_merge::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
//! use delta_merge::{MergeSink, TableLocation, TableReader};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let changes = RecordBatch::try_from_iter([
//!     ("id", Arc::new(Int64Array::from(vec![1, 2, 1, 2])) as ArrayRef),
//!     ("name", Arc::new(StringArray::from(vec![Some("Ada"), Some("Bo"), Some("Ada L."), None]))),
//!     ("op", Arc::new(StringArray::from(vec!["INSERT", "INSERT", "UPDATE", "DELETE"]))),
//! ])?;
//! let location = TableLocation::local(folder.path())?;
//! let mut sink = MergeSink::builder(location.clone())
//!     .schema(changes.schema())
//!     .primary_key(["id"])
//!     .op_column("op")
//!     .open()
//!     .await?;
//!
//! // Resume the source after `sink.committed_offset("users-0")`.
//! let report = sink.merge(&changes, [("users-0", 4)]).await?;
//! assert_eq!(report.inserted_rows, 1);
//! assert!(sink.merge(&changes, [("users-0", 4)]).await?.is_replay);
//! sink.close().await?;
//!
//! assert_eq!(TableReader::open(location).await?.row_count().await?, 1);
//! # Ok(())
//! # }
//! ```
//!
//! [`MergeSink`] writes, [`TableReader`] and [`ChangeFeed`] read, and [`TableUpkeep`] compacts,
//! vacuums and alters on request. All need a Tokio runtime. To have a source fed into the table, with retries and
//! dead letters, give the [`MergeSinkBuilder`] to a [`Pipeline`](change_stream::Pipeline).
//!
//! # The form of a change
//!
//! A change is a row with the table's columns, by name in any order and letter case, and up to
//! three columns that describe it:
//!
//! | Column | Type | Meaning |
//! |---|---|---|
//! | [operation](MergeSinkBuilder::op_column) | text | `INSERT`, `UPDATE`, `SNAPSHOT`, `DELETE`, `TRUNCATE`, `I`, Debezium's `c`, `u`, `r`, `d`, `t`, or a change type of the feed, in any letter case |
//! | [previous key](MergeSinkBuilder::previous_key_column) | struct of the key columns | Where not NULL, the row moves from that key to its own |
//! | [unchanged](MergeSinkBuilder::unchanged_column) | list of text | The columns that keep their old value, whatever the change holds there |
//!
//! - An insert, an update and a snapshot are all upserts.
//! - A delete needs only its key. Its other columns may be NULL, even those that are NOT NULL in
//!   the table. A delete of a key that is not there does nothing.
//! - A truncate deletes every row before it, and needs no values.
//! - A column that a batch lacks keeps its old value. In a new row it has its default, or is NULL.
//! - A NULL in a key, or a row that breaks one of the table's constraints, is
//!   [rejected](Error::RejectedRows), and nothing is committed.
//!
//! # Types
//!
//! | Arrow | Delta |
//! |---|---|
//! | `Boolean` | `boolean` |
//! | `Int8`, `Int16`, `Int32`, `Int64` | `byte`, `short`, `integer`, `long` |
//! | `UInt8`, `UInt16`, `UInt32`, `UInt64` | `short`, `integer`, `long`, `decimal(20,0)` |
//! | `Float16` and `Float32`, `Float64` | `float`, `double` |
//! | decimals of up to 38 digits | `decimal` |
//! | `Utf8`, `LargeUtf8`, `Utf8View` | `string` |
//! | `Binary`, `LargeBinary`, `BinaryView`, `FixedSizeBinary` | `binary` |
//! | `Date32`, `Date64` | `date` |
//! | `Time32`, `Time64` | `integer`, `long`, in the same unit |
//! | `Timestamp` in seconds to microseconds, with a zone and without | `timestamp`, `timestamp_ntz` |
//! | `Dictionary` | the type of its values |
//! | `List`, `LargeList`, `FixedSizeList`; `Struct`; `Map` | `array`; `struct`; `map` |
//!
//! Any other type, nanosecond timestamps among them, would lose values and is refused at
//! [`open`](MergeSinkBuilder::open). A source may be narrower than its table, such as `Int32` into
//! `long`. A key is made of any types but the nested ones.
//!
//! # Ordering, durability and cancellation
//!
//! Changes apply in arrival order, unless [sequence columns](MergeSinkBuilder::sequence_columns)
//! say that one is late, and the result does not depend on where batches are cut. A commit is
//! atomic, holds its offsets, and is synced to storage when its call returns. Any future may be
//! dropped: the commit then has landed whole or not at all, and the sink finds out which at its
//! next call. Other writers are safe wherever they all use conditional puts.

// In layers, from the bottom up. Each uses only those before it.
mod error;

mod location;
mod task;

mod job_files;

mod schema;

mod sql;

mod protocol;

mod files;

mod log;
mod lookup;

mod feed;
mod history;
mod read;
mod search;
mod upkeep;

mod merge;

pub use arrow;
pub use async_trait::async_trait;
pub use bytes;
pub use change_stream;
pub use object_store;

pub use change_stream::{ErrorKind, MemoryBudget, OnSchemaChange, Rejection};
pub use error::{BoxError, Error, Result};
pub use feed::{ChangeFeed, ChangeFeedBuilder, FeedBatch, FeedPosition};
pub use files::Shard;
pub use history::{CommitSummary, history};
pub use job_files::JobFiles;
pub use location::TableLocation;
pub use log::CatalogCommits;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub use merge::internals;
pub use merge::{
    Commit, DeleteMode, IndexSize, MergeReport, MergeSink, MergeSinkBuilder, NewColumns,
    ReplaceReport, StagedCommit, Stager,
};
pub use protocol::{CHANGE_TYPE_COLUMN, COMMIT_TIMESTAMP_COLUMN, COMMIT_VERSION_COLUMN};
pub use read::{KeyCheck, TableReader};
pub use search::find_tables;
pub use sql::{parse_schema, parse_type};
pub use upkeep::{
    AlterReport, Alteration, OptimizeReport, StorageReport, TableUpkeep, VacuumOptions,
    VacuumReport,
};
