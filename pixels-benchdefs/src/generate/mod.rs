//! Seeded, benchmark-shaped rows and changes.

mod changes;
mod keys;
mod rows;
mod values;

pub use changes::{ChangeGenerator, ChangeGeneratorBuilder, KeyDistribution, OP_COLUMN};
pub use rows::RowGenerator;
