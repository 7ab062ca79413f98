//! Reading and writing delimited text.
//!
//! A file is decoded and cut into chunks of whole records (`source`). Its start tells the
//! delimiter and which field feeds which column (`layout`, with `header` and `headerless`). Chunks
//! are then split into fields (`records`) and converted to Arrow (`decode`, `column`) on several
//! threads.

mod column;
mod decode;
mod header;
mod headerless;
mod infer;
mod json_lines;
mod layout;
mod number;
mod options;
mod reader;
mod records;
mod refusal;
mod sample;
mod source;
mod target;
mod temporal;
mod titles;
mod writer;

pub use json_lines::read_json_lines;
pub(crate) use options::parse_delimiter;
pub use options::{CsvOption, CsvOptions};
pub use reader::{CsvReader, CsvStream};
pub use source::ReadProgress;
pub use writer::{CsvWriter, csv_text};

/// The most columns in a file. In JSON, nested fields count too.
pub const MAX_COLUMNS: usize = 10_000;
/// The most levels of objects and lists in a value.
pub const MAX_NESTING: usize = 40;
/// A file with about this many bytes of empty lines in a row is refused: 16 MiB.
pub const MAX_BLANK_BYTES: usize = 16 << 20;
