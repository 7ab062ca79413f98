//! What the server's catalog says.

mod columns;
mod session;
mod tables;

pub(crate) use columns::{Attribute, attributes_query, live_columns, read_attributes};
pub(crate) use session::Session;
pub(crate) use tables::{Table, list_tables};
