//! The Pixels services, as the settings name them.

mod buckets;
mod definitions;
mod source;

pub use buckets::BucketCounts;
pub use definitions::{Definitions, endpoint, load_benchmark};
pub use source::{SourceSettings, column_of, spool_location};
