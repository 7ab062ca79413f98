//! Tests through the public API.

mod change_files;
mod definitions;
mod generators;
mod support;
mod table_files;
