//! CSV, JSON Lines and Parquet files as Arrow batches, as people really save them.
//!
//! - [`ChangeFileReader`] reads a whole file of any of the three formats, for one table.
//! - [`ChangeFiles`] adds what a sink that merges by key needs to know of each change.
//! - [`CsvReader`] streams CSV files on several threads, and [`CsvWriter`] writes what it reads back.
//! - [`FolderSource`] feeds a [`Pipeline`](change_stream::Pipeline) with the files that arrive in a
//!   folder.
//!
//! A value that could mean two things is refused, with its file and line and the
//! [option](Error::hint) that settles it.
//!
//! ```
//! use file_source::ChangeFileReader;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("prices.csv");
//! std::fs::write(&path, "id;price\n1;19,99\n2;5,50\n")?;
//! let rows = ChangeFileReader::default().read(&path).await?;
//! assert!(rows.schema.field_with_name("price")?.data_type().is_floating());
//! # Ok(())
//! # }
//! ```

mod annotations;
mod change_files;
mod csv;
mod error;
mod folder;
mod limits;
mod local_copy;
mod parquet;
mod parquet_shape;
mod reader;
mod rows;
mod text;

pub use arrow;
pub use lake_store::{ErrorKind, Location};

pub use change_files::ChangeFiles;
pub use csv::{
    CsvOptions, CsvReader, CsvStream, CsvTable, CsvWriter, ReadProgress, csv_text, parse_delimiter,
    read_json_lines,
};
pub use error::{CsvOption, Error, Result};
pub use folder::{FolderSource, is_passed_over};
pub use limits::{MAX_BLANK_BYTES, MAX_COLUMNS, MAX_NESTING};
pub use local_copy::LocalCopy;
pub use reader::ChangeFileReader;
pub use rows::FileRows;
pub use text::{open_text, read_text};
