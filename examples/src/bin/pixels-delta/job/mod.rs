//! The main job: the Pixels source and the merge sink, composed as the settings say.

mod buckets;
mod catalog;
mod metrics;
mod sink;
mod source;
mod table_job;
mod targets;

pub(crate) use buckets::BucketColumn;
pub(crate) use catalog::{Definitions, endpoint, load_benchmark};
pub(crate) use metrics::serve_metrics;
pub(crate) use sink::{SinkSettings, split_columns};
pub(crate) use source::SourceSettings;
pub(crate) use table_job::{Job, Totals};
pub(crate) use targets::{Target, spool_location, targets};
