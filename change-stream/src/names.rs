//! Column names, which match in any letter case.

use arrow::datatypes::{Field, Fields, Schema};

/// Whether two names are the same but for letter case.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// The column called `name`, in any letter case.
pub fn field_named<'a>(schema: &'a Schema, name: &str) -> Option<&'a Field> {
    schema.fields().iter().map(AsRef::as_ref).find(|field| same_name(field.name(), name))
}

/// Where that column stands.
pub fn position_of(fields: &Fields, name: &str) -> Option<usize> {
    fields.iter().position(|field| same_name(field.name(), name))
}
