//! The main job's pipelines, as the settings say.

mod catalog;
mod database;
mod destinations;
mod health;
mod inspected;
mod memory;
mod metrics;
mod pipelines;
mod sink;

pub use catalog::Catalog;
pub use database::{is_postgres, mirror_of, postgres_replication, replication_to};
pub use destinations::{Destination, destinations};
pub use health::{Health, Problem};
pub use inspected::Inspected;
pub use memory::memory_budget;
pub use metrics::serve_metrics;
pub use pipelines::Job;
pub use sink::{OWN_COLUMNS, SinkSettings};
