//! The `pixels-delta` binary, run as a user runs it.

#![cfg(unix)]

mod apply;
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
