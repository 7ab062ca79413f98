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
mod writer;

pub use json_lines::read_json_lines;
pub(crate) use options::parse_delimiter;
pub use options::{CsvOption, CsvOptions};
pub use reader::{CsvReader, CsvStream};
pub use source::ReadProgress;
pub use writer::CsvWriter;
