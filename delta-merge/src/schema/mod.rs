//! How Arrow and Delta types meet.

mod conform;
mod lengths;
mod tree;
mod types;
mod widening;

pub(crate) use conform::{
    conform, conform_stored, file_field, map_leaves, stored_name, stored_position, to_stored,
    used_bytes,
};
pub(crate) use lengths::{DECLARED_TYPE, LengthLimits};
pub(crate) use tree::{Column, Shape, unquoted};
pub(crate) use types::{
    FIELD_ID, MAX_DEPTH, Mapping, PHYSICAL_NAME, as_stored, check_fits, fits, instant_type,
    map_fields, needs_mapping, to_arrow_field, to_delta_field, type_name,
};
pub(crate) use widening::{holding_both, spells_alike, widens, widens_in_place};
