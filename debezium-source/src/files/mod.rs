//! Events in files, with a `{"topic", "key", "value"}` object on each line.

mod folder;
mod lines;
mod reader;

pub use folder::DebeziumFiles;
