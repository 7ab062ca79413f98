//! Tests through the public API.

mod change_files;
mod definitions;
mod generators;
mod json_lines;
mod support;
mod table_files;
