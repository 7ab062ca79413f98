//! Table schemas and primary keys from [Pixels](https://github.com/pixelsdb/pixels).
//!
//! A [`Catalog`] turns a database and table name into a [`TableDefinition`]: the columns, their
//! Arrow schema and the primary key. [`MetadataClient`] asks the Pixels metadata service, and
//! [`CachedCatalog`] remembers the answers of any catalog.
//!
//! ```no_run
//! use std::{sync::Arc, time::Duration};
//!
//! use pixels_metadata::{CachedCatalog, Catalog, MetadataClient};
//!
//! # async fn run() -> pixels_metadata::Result<()> {
//! let client = MetadataClient::new("http://localhost:18888")?;
//! let catalog = CachedCatalog::new(Arc::new(client), Duration::from_secs(60));
//!
//! let table = catalog.table("shop", "item").await?;
//! println!("{} keyed by {:?}", table.schema(), table.primary_key());
//! # Ok(())
//! # }
//! ```
//!
//! A definition can also be written out, and [`bucket_of`] tells which of the server's queues
//! carries the changes of a key:
//!
//! ```
//! use pixels_metadata::{Column, DEFAULT_BUCKET_COUNT, PixelsType, TableDefinition, bucket_of};
//!
//! let columns = vec![
//!     Column::new("id", PixelsType::BigInt),
//!     Column::new("price", "decimal(10,2)".parse()?),
//! ];
//! let table = TableDefinition::new("shop", "item", columns, ["ID"])?;
//! assert_eq!(table.primary_key(), ["id"]);
//! assert_eq!(bucket_of(&1_i64.to_be_bytes(), DEFAULT_BUCKET_COUNT), 126);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every call only reads, so any future of this crate may be dropped or repeated.
//!
//! The `simulator` feature adds `MetadataSimulator`, an in-process metadata service for tests. `tls`
//! allows `https://` endpoints.

mod bucket;
mod bucket_counts;
mod cache;
mod catalog;
mod client;
mod error;
mod proto;
#[cfg(feature = "simulator")]
mod simulator;
mod table;
mod transport;
mod types;
mod wire;

pub use arrow;
pub use async_trait::async_trait;
pub use lake_store::ErrorKind;
#[cfg(feature = "tls")]
pub use tonic::transport::{Certificate, ClientTlsConfig, Identity};

pub use bucket::{
    BUCKET_COLUMN, DEFAULT_BUCKET_COUNT, all_buckets, bucket_ids, bucket_of, spark_bucket_ids,
};
pub use bucket_counts::BucketCounts;
pub use cache::CachedCatalog;
pub use catalog::Catalog;
pub use client::MetadataClient;
pub use error::{Error, Result};
#[cfg(feature = "simulator")]
pub use simulator::MetadataSimulator;
pub use table::{Column, FRESHNESS_COLUMN, TableDefinition};
#[doc(hidden)]
pub use transport::Transport;
pub use types::{ParseTypeError, PixelsType};
pub use wire::write_wire_value;
