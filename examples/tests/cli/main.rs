//! The binaries, run as a user runs them.

#![cfg(unix)]

mod apply;
mod change_files;
#[cfg(feature = "iceberg")]
mod iceberg;
mod import;
mod inspection;
mod job_faults;
mod kills;
mod merge;
mod operations;
mod printing;
mod real_replies;
mod replay;
mod replicate;
mod running;
mod schema_changes;
mod settings;
mod shards;
mod source_changes;
#[cfg(feature = "datafusion")]
mod sql;
mod stored_formats;
mod support;
