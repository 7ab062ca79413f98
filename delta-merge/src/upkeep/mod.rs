//! Keeps a table quick to read and its storage bounded.

mod background;
mod compact;
mod log_cleanup;
mod manual;
mod policy;
mod vacuum;

pub(crate) use background::Background;
pub(crate) use compact::Compactor;
pub use compact::OptimizeReport;
pub use manual::TableUpkeep;
pub use vacuum::{VacuumOptions, VacuumReport};
