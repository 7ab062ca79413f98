//! Benchmark tables: their definitions, their files, and data shaped like theirs.
//!
//! - A [`Benchmark`] is a set of table definitions: HyBench, CH-benCHmark or a user's own file.
//!   It is a [`Catalog`](pixels_metadata::Catalog) too.
//! - [`CsvReader`] streams a table's files as Arrow batches, through the `file-source` crate.
//! - [`RowGenerator`] and [`ChangeGenerator`] make seeded rows and changes for any table. They are
//!   benchmark-shaped, not the official generators: types, sizes and keys fit, but values are
//!   random and references between tables need not resolve.
//! - With the `datafusion` feature, `GeneratedTableFactory` makes SQL tables of generated rows.
//!
//! ```
//! use futures::TryStreamExt;
//! use pixels_benchdefs::{Benchmark, CsvOptions, CsvReader, RowGenerator};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let root = folder.path();
//! let benchmark = Benchmark::load("hybench")?;
//! let table = benchmark.find_table("savingaccount")?;
//!
//! let rows = RowGenerator::new(table, 42);
//! rows.write_file(root.join(table.file_name()), 0..1_000)?;
//!
//! let reader = CsvReader::for_table(table, table.find_files(root)?, &CsvOptions::new())?;
//! let batches: Vec<_> = reader.into_stream().try_collect().await?;
//! assert_eq!(batches, [rows.rows(0..1_000)?]);
//!
//! // The table's columns and `op`, for as long as batches are asked for.
//! let mut changes = rows.changes(1_000).build()?;
//! assert_eq!(changes.next_batch(100)?.num_rows(), 100);
//! # Ok(())
//! # }
//! ```

mod benchmark;
mod csv;
mod error;
mod files;
mod generate;
mod properties;
mod shape;
#[cfg(feature = "datafusion")]
mod sql;
mod table;

pub use arrow;
#[cfg(feature = "datafusion")]
pub use datafusion;
pub use pixels_metadata;

pub use benchmark::Benchmark;
pub use csv::{CsvOptions, CsvReader, CsvStream, CsvWriter, read_json_lines};
pub use error::{Error, Result};
pub use file_source::{CsvOption, ErrorKind, ReadProgress};
pub use generate::{
    ChangeGenerator, ChangeGeneratorBuilder, KeyDistribution, OP_COLUMN, RowGenerator,
};
#[cfg(feature = "datafusion")]
pub use sql::GeneratedTableFactory;
pub use table::BenchmarkTable;
