//! The table as a writer holds it, and its next snapshot.

mod attempts;
mod contents;
mod draft;
mod head;
mod manifests;
mod snapshot;

pub(crate) use attempts::Attempts;
pub(crate) use contents::{Contents, DeleteFile};
pub(crate) use draft::Draft;
pub(crate) use head::{DELETE_OLD_METADATA, Head, MAY_DELETE};
pub(crate) use manifests::{Manifest, load_list};
pub(crate) use snapshot::{Edit, Operation, can_merge_manifests};
