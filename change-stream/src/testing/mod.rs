//! For tests: a sink in memory, and the checks that every source and sink must pass.
//!
//! The checks use a table with the columns `id`, a 64-bit integer and the key, and `name`, which is
//! text. They panic at the first broken rule, and name it.

mod following_checks;
mod memory_sink;
mod model;
mod rows;
mod sink_checks;
mod source_checks;

pub use following_checks::check_following;
pub use memory_sink::{Failure, MemorySink};
pub use model::check_against_model;
pub use rows::{ids_and_names, named_rows, spelt_rows};
pub use sink_checks::{Keeps, check_sink};
pub use source_checks::check_source;
