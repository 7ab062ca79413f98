//! The merge sink: from batches of changes to one commit.

mod attempt;
mod binding;
mod builder;
mod changes;
mod commit;
mod completion;
mod dedupe;
mod deletes;
mod follow;
#[cfg(feature = "internals")]
pub mod internals;
mod land;
mod open;
mod options;
mod pieces;
mod pipeline;
mod plan;
mod prepare;
mod replace;
mod row_ages;
mod row_rules;
mod rules;
mod sink;
mod stage;

pub use builder::MergeSinkBuilder;
pub use commit::{Commit, MergeReport};
pub use options::{DeleteMode, NewColumns};
pub use replace::ReplaceReport;
pub use sink::{IndexSize, MergeSink};
pub use stage::{StagedCommit, Stager};
