//! Finding the rows that hold given keys, and fetching their values.

mod locate;
mod repeated;
mod stored;

pub(crate) use locate::{Located, Locator};
pub(crate) use repeated::RepeatedRows;
pub(crate) use stored::{Fetched, StoredRows};
