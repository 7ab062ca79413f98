//! Writes any stream of Arrow batches to an Apache Iceberg table, exactly once: as new rows, or as
//! changes by key.
//!
//! ```
//! use std::sync::Arc;
//!
//! use iceberg_sink::arrow::array::{ArrayRef, Int64Array, RecordBatch};
//! use iceberg_sink::{CatalogConfig, IcebergSink};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let warehouse = folder.path().to_str().unwrap();
//! let clicks = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef)])?;
//!
//! // With no URI, the catalog is SQLite, in the warehouse folder.
//! let catalog = CatalogConfig::new().with_warehouse(warehouse);
//! let mut sink = IcebergSink::builder(catalog, "lake.web.clicks").schema(clicks.schema()).open().await?;
//!
//! // Resume the source after `sink.committed_offset("clicks-0")`.
//! assert_eq!(sink.write(&clicks, [("clicks-0", 2)]).await?.row_count, 2);
//! assert!(sink.write(&clicks, [("clicks-0", 2)]).await?.is_replay);
//! # Ok(())
//! # }
//! ```
//!
//! # Changes by key
//!
//! In [update mode](OutputMode::Update) an index finds each key's old row, which is deleted by position: with
//! deletion vectors in format version 3, and with position deletes in version 2. No equality delete is written.
//!
//! ```
//! # use std::sync::Arc;
//! # use iceberg_sink::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
//! # use iceberg_sink::{CatalogConfig, IcebergSink, OutputMode};
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let catalog = CatalogConfig::new().with_warehouse(folder.path().to_str().unwrap());
//! let change = |op: &str| {
//!     let (id, op) = (Arc::new(Int64Array::from(vec![7])), Arc::new(StringArray::from(vec![op])));
//!     RecordBatch::try_from_iter([("id", id as ArrayRef), ("op", op)])
//! };
//! let sink = IcebergSink::builder(catalog, "lake.shop.orders").output_mode(OutputMode::Update);
//! let mut sink = sink.schema(change("INSERT")?.schema()).primary_key(["id"]).op_column("op").open().await?;
//! sink.write(&change("INSERT")?, [("orders", 1)]).await?;
//! assert_eq!(sink.write(&change("DELETE")?, [("orders", 2)]).await?.removed_rows, 1);
//! sink.close().await?;
//! # Ok(())
//! # }
//! ```
//!
//! # Columns
//!
//! Columns are matched by name, in any order and letter case. In a new row, one that its batch lacks has its
//! default or NULL. A value that its column cannot hold exactly is an error. So is a column that the table
//! lacks, except in update mode, which adds it. A time with no zone is taken as UTC.
//!
//! # Ordering, durability and cancellation
//!
//! Each call is one snapshot, which holds its rows and its offsets, and is synced to storage when
//! the call returns. The offsets are table properties, so they outlive the snapshot's expiry.
//!
//! A call that fails or is dropped has landed whole or not at all. The sink stays usable and finds
//! out which at its next call, so passing the same offsets again applies the rows exactly once.
//! Other writers may commit to the table at any time.

mod builder;
mod catalog;
mod change_log;
mod creation;
mod data;
mod error;
mod format;
mod landing;
mod mode;
mod offsets;
mod options;
mod pipeline;
mod report;
mod sink;
mod storage;
mod table;
mod task;
mod update;
mod upkeep;

pub use arrow;
pub use change_stream::{self, ErrorKind, MemoryBudget};
pub use lake_store::Clock;

pub use builder::IcebergSinkBuilder;
pub use catalog::CatalogConfig;
pub use error::{BoxError, Error, Result};
pub use mode::OutputMode;
pub use report::{UpkeepReport, WriteReport};
pub use sink::IcebergSink;
