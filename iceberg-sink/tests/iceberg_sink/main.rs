//! Tests through the public API, read back with the `iceberg` crate's own scan.

mod columns;
mod commits;
mod files;
mod partitions;
mod pipeline;
mod stored_formats;
mod support;
mod updates;
mod upkeep;
