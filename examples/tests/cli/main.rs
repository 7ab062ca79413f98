//! The binaries, run as a user runs them.

#![cfg(unix)]

mod apply;
#[cfg(feature = "iceberg")]
mod iceberg;
mod import;
mod inspection;
mod kills;
mod merge;
mod settings;
mod shards;
#[cfg(feature = "datafusion")]
mod sql;
mod stored_formats;
mod support;
