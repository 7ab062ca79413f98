//! How Arrow and Delta types meet.

mod conform;
mod lengths;
mod types;

pub(crate) use conform::{
    conform, conform_stored, map_leaves, stored_name, stored_position, used_bytes, without_void,
};
pub(crate) use lengths::LengthLimits;
pub(crate) use types::{
    Mapping, as_stored, check_fits, position_of, to_arrow_field, to_delta_field,
};
