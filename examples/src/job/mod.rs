//! The main job's pipelines, as the settings say.

mod database;
mod destinations;
mod memory;
mod metrics;
mod mirror;
mod pipelines;
mod sink;

pub use database::{Database, Found, is_postgres, postgres_replication, replication_to};
pub use destinations::{Destination, destinations};
pub use memory::memory_budget;
pub use metrics::serve_metrics;
pub use mirror::Mirror;
pub use pipelines::Job;
pub use sink::{SinkSettings, split_columns};
