//! The Pixels services, as the settings name them.

mod definitions;
mod source;
mod workload;

pub use definitions::{Definitions, endpoint, load_benchmark};
pub use source::{SourceSettings, bucket_counts, column_of, spool_location};
pub use workload::Workload;
