//! The merge sink: from batches of changes to one commit.

mod attempt;
mod builder;
mod changes;
mod commit;
mod deletes;
mod fold;
#[cfg(feature = "internals")]
pub mod internals;
mod open;
mod operation;
mod options;
mod plan;
mod replace;
mod row_ages;
mod rules;
mod sink;
mod stored;
mod text_sequences;

pub use builder::MergeSinkBuilder;
pub use commit::{Commit, MergeReport};
pub(crate) use deletes::{DELETES_FOLDER, DELETES_TXN, RememberedDeletes};
pub use options::{DeleteMode, NewColumns};
pub use replace::ReplaceReport;
pub use sink::{IndexSize, MergeSink};
