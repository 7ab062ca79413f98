//! The main job's pipelines, as the settings say.

mod database;
mod destinations;
mod memory;
mod metrics;
mod pipelines;
mod sink;

pub use database::{Database, Found, postgres_replication};
pub use destinations::{Destination, destinations};
pub use memory::memory_budget;
pub use metrics::serve_metrics;
pub use pipelines::Job;
pub use sink::{SinkSettings, split_columns};
