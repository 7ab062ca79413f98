//! A commit's batches as one run of checked changes.

mod intake;
mod operation;
mod roles;
mod rows;

pub use intake::{Intake, TableColumns};
pub use operation::Operation;
pub use roles::{LACKS_NOT_NULL, NULL_IN_NOT_NULL, Roles, SoftColumns};
pub use rows::{ChangeRows, Keep};
