//! The Spark SQL that a table's definition holds: expressions, and the spelling of types.
//!
//! Where Spark's result depends on its ANSI mode, a division by zero is NULL, and an overflow or a
//! cast of malformed text fails the row.

mod casts;
mod clock;
mod compile;
mod functions;
mod logic;
mod numbers;
mod syntax;
mod term;
mod text;
mod time;
mod types;

pub(crate) use compile::{Evaluated, Expression, Scope};
pub(crate) use syntax::mentions;
pub(crate) use types::{NewColumn, Place, parse_new_column};
pub use types::{parse_schema, parse_type};
