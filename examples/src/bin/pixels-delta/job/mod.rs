//! The main job: the Pixels source and the merge sink, composed as the settings say.

mod buckets;
mod memory;
mod metrics;
mod sink;
mod table_job;
mod targets;

pub(crate) use buckets::BucketColumn;
pub(crate) use memory::memory_budget;
pub(crate) use metrics::serve_metrics;
pub(crate) use sink::{SinkSettings, split_columns};
pub(crate) use table_job::{Job, Totals};
pub(crate) use targets::{Target, targets};
