//! Iceberg's metadata as its specification lays it down. Nothing here reads or writes a file.
//!
//! The `iceberg` crate gives the types of schemas and partition specs. Its metadata and manifests lose
//! fields on their way through it, and it cannot remove a file, so those are read and written here.

mod avro;
mod cache;
mod change;
mod content_file;
mod entry;
mod manifest;
mod manifest_list;
mod metadata;
mod partitioning;
mod puffin;
mod row_ids;
mod scalar;
mod summary;
mod transform;
mod types;

pub(crate) use cache::{FileCache, KeyForm, Positions};
pub(crate) use change::MetadataUpdate;
pub(crate) use content_file::{Content, ContentFile, FileId, Partition, Statistics};
pub(crate) use entry::{Entry, Status};
pub(crate) use manifest::{assign_row_ids, read_manifest, write_manifest};
pub(crate) use manifest_list::{ManifestSummary, read_list, write_list};
pub(crate) use metadata::{MAIN, Metadata, Snapshot};
pub(crate) use partitioning::Partitioning;
pub(crate) use puffin::write_vectors;
pub(crate) use row_ids::{PackedIds, RowIds};
pub(crate) use scalar::Scalar;
pub(crate) use summary::summary;
pub(crate) use transform::transformed;
pub(crate) use types::{
    LAST_UPDATED_ID, ROW_ID, arrow_field, field_id, lineage_fields, new_field, with_id,
};
