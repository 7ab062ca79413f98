//! Writes any stream of Arrow batches to an Apache Iceberg table, exactly once.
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
//! # Columns
//!
//! Columns are matched by name, in any order and letter case. One that a batch lacks is NULL. One
//! that the table lacks is an error, and so is a value that its column cannot hold exactly: the
//! sink never changes a table's schema or partition spec. A time with no zone is taken as UTC.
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
mod commit;
mod data;
mod error;
mod mode;
mod offsets;
mod pipeline;
mod sink;
mod storage;

pub use arrow;
pub use change_stream::{self, ErrorKind};

pub use builder::IcebergSinkBuilder;
pub use catalog::CatalogConfig;
pub use error::{BoxError, Error, Result};
pub use mode::OutputMode;
pub use sink::{IcebergSink, WriteReport};
