//! Running sources into sinks.

mod commits;
mod many;
mod metrics;
mod mirror;
mod one;
mod pacing;
mod reports;
mod totals;

pub use many::Pipelines;
pub use mirror::{Mirror, TableFinder};
pub use one::Pipeline;
pub use totals::Totals;
