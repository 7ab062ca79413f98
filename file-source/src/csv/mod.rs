//! Reading and writing delimited text.
//!
//! A file is decoded and cut into chunks of whole records (`chunks`). Its start tells the
//! delimiter and which field feeds which column (`layout`, with `header` and `headerless`). Chunks
//! are then split into fields (`records`) and converted to Arrow (`decode`, `column`) on several
//! threads.

mod candidates;
mod chunks;
mod column;
mod decode;
mod expected;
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
mod temporal;
mod titles;
mod writer;

pub use chunks::ReadProgress;
pub use expected::CsvTable;
pub use json_lines::read_json_lines;
pub(crate) use json_lines::read_json_lines_without;
pub use options::{CsvOptions, parse_delimiter};
pub use reader::{CsvReader, CsvStream};
pub use writer::{CsvWriter, csv_text};

use crate::{CsvOption, MAX_BLANK_BYTES, MAX_COLUMNS, MAX_NESTING};
