//! Keeps a table quick to read and its storage bounded.

mod alter;
mod alteration;
mod background;
mod books;
mod compact;
mod housekeeping;
mod ledger;
mod listing;
mod log_cleanup;
mod manual;
mod pace;
mod policy;
mod storage;
mod survey;
mod tidying;
mod vacuum;
mod worker;

pub use alter::AlterReport;
pub use alteration::Alteration;
pub(crate) use background::Background;
use compact::Compactor;
pub use compact::OptimizeReport;
pub use manual::TableUpkeep;
pub(crate) use pace::{USUAL_PAUSE, describe_cost};
pub use storage::StorageReport;
pub use vacuum::{VacuumOptions, VacuumReport};
