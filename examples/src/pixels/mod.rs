//! The Pixels services, as the settings name them.

mod definitions;
mod source;

pub use definitions::{Definitions, endpoint, load_benchmark};
pub use source::{SourceSettings, spool_location};
