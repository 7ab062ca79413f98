//! Data files and deletion vectors: reading, writing and rewriting them.

mod caches;
mod context;
mod data_file;
mod encode;
mod fetch;
mod partition;
mod read;
mod rewrite;
mod row_cache;
mod row_ids;
mod shard;
mod statistics;
mod stretches;
mod vectors;
mod write;

pub(crate) use caches::KeyForm;
pub(crate) use context::{TableContext, batch_bytes};
pub(crate) use data_file::DataFile;
pub(crate) use fetch::fetch;
pub(crate) use partition::{check_zone_is_known, time_of_unknown_zone, unstorable_partition_value};
pub(crate) use read::{FileReader, Rows};
pub(crate) use rewrite::{
    Rewrite, RewriteInput, rewrite, rewrite_from, rewrite_with_value, rewrite_without,
};
pub(crate) use row_ids::fetch_row_ids;
pub use shard::Shard;
pub(crate) use shard::ShardScope;
pub(crate) use vectors::{WrittenVectors, load_vectors, vector_path, write_vectors};
pub(crate) use write::{CHANGE_FOLDER, FileWriter, Label};
