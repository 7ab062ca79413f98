//! The main job: the Pixels source and the merge sink, composed as the settings say.

mod buckets;
mod columns;
mod memory;
mod metrics;
mod sink;
mod table_job;
mod targets;
mod writer;

pub use buckets::BucketColumn;
pub use memory::memory_budget;
pub use metrics::serve_metrics;
pub use sink::{SinkSettings, split_columns};
pub use table_job::{Job, Totals};
pub use targets::{Target, targets};
