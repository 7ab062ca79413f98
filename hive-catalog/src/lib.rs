//! Keeps a Delta table's entry in a Hive Metastore, so that Spark and Trino find it by name.
//!
//! ```no_run
//! use change_stream::{Discard, Pipeline, Source};
//! use hive_catalog::Metastore;
//!
//! # fn pipeline(source: impl Source + 'static) -> Result<Pipeline, hive_catalog::Error> {
//! # let sink = Discard;
//! let metastore = Metastore::new("thrift://localhost:9083")?;
//! let entry = metastore.entry("shop", "orders", "s3a://lake/orders");
//! let pipeline = Pipeline::new(source, entry.kept_by(sink));
//! # Ok(pipeline)
//! # }
//! ```
//!
//! [`Entry::register`] does the same once, without a pipeline.
//!
//! It speaks Thrift's binary protocol to Hive 2.3 and later, without TLS or Kerberos.

mod client;
mod columns;
mod entry;
mod error;
mod sink;
mod table;
mod thrift;

pub use arrow;

pub use entry::{Entry, Metastore, Registration};
pub use error::{Error, Result};
pub use sink::Registering;
