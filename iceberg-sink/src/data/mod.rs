//! Between rows and the files that hold them or delete them.

mod conform;
mod delete_files;
mod index;
mod layout;
mod live_file;
mod metrics;
mod open_file;
mod partitions;
mod project;
mod reader;
mod rewrite;
mod writers;

pub(crate) use conform::{Conformer, check_distinct, misfits, position_of};
pub(crate) use delete_files::{Deletion, position_file, read_positions, write_deletes};
pub(crate) use index::IndexBuilder;
pub(crate) use layout::Layout;
pub(crate) use live_file::{LiveFile, NewFiles};
pub(crate) use open_file::OpenFile;
pub(crate) use partitions::{NO_PARTITION, unpartitionable};
pub(crate) use reader::{Reader, Rows};
pub(crate) use rewrite::{Fill, Rewritten, rewrite};
pub(crate) use writers::FileWriters;
