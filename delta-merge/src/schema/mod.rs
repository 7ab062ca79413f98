//! Schemas: how Arrow and Delta types meet, and what a table's metadata means.

mod conform;
mod layout;
mod lengths;
mod types;

pub(crate) use conform::{
    conform, conform_stored, map_leaves, stored_name, stored_position, used_bytes, without_void,
};
pub(crate) use layout::Layout;
pub(crate) use types::{as_stored, check_fits, to_delta_field};

/// Column names are compared regardless of case, as Delta does.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// The position of the field called `name`.
pub(crate) fn position_of(fields: &arrow::datatypes::Fields, name: &str) -> Option<usize> {
    fields.iter().position(|field| same_name(field.name(), name))
}
