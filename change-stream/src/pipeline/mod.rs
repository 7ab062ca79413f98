//! Running sources into sinks.

mod commits;
mod many;
mod metrics;
mod one;
mod pacing;
mod reports;
mod totals;

pub use many::Pipelines;
pub use one::Pipeline;
pub use totals::Totals;
