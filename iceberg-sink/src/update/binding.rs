//! Which of the table's columns each of a batch's goes into.

use arrow::datatypes::{Field, Fields};
use change_stream::{column_id, same_name};
use iceberg::spec::TableMetadata;

use super::ColumnRecord;
use crate::options::Options;

/// Each name that a column has given up and no other has taken, with that column's id. The newest come first.
pub(crate) fn former_names(table: &TableMetadata) -> Vec<(&str, i32)> {
    let (current, mut schemas) = (table.current_schema(), Vec::from_iter(table.schemas_iter()));
    schemas.sort_by_key(|it| -it.schema_id());
    let mut names: Vec<(&str, i32)> = Vec::new();
    for field in schemas.into_iter().flat_map(|it| it.as_struct().fields()) {
        let is_renamed = current.field_by_id(field.id).is_some()
            && current.field_by_name_case_insensitive(&field.name).is_none();
        if is_renamed && !names.iter().any(|it| same_name(it.0, &field.name)) {
            names.push((&field.name, field.id));
        }
    }
    names
}

/// For each of `source`, the id of its column in the table, if it has one yet.
pub(super) fn bind(
    table: &TableMetadata,
    options: &Options,
    record: &ColumnRecord,
    source: &Fields,
) -> Vec<Option<i32>> {
    let schema = table.current_schema();
    let by_source_id = |field: &Field| {
        record
            .present()
            .find(|it| it.id.is_some() && it.id.as_ref() == column_id(field))
            .map(|it| it.field)
    };
    let by_name = |field: &Field| {
        let columns = || schema.as_struct().fields().iter();
        columns()
            .find(|it| it.name == *field.name())
            .or_else(|| columns().find(|it| same_name(&it.name, field.name())))
            .map(|it| it.id)
    };
    let by_former_name = |field: &Field| {
        former_names(table).into_iter().find(|it| same_name(it.0, field.name())).map(|it| it.1)
    };
    // The source has dropped that column and added one of its name, or has swapped two names.
    let is_anothers = |id: i32, field: &Field| {
        record.present().any(|it| {
            it.field == id && it.id.as_ref().zip(column_id(field)).is_some_and(|(a, b)| a != b)
        })
    };
    let mut bound = vec![None; source.len()];
    for find in [&by_source_id as &dyn Fn(&Field) -> Option<i32>, &by_name, &by_former_name] {
        for (at, field) in source.iter().enumerate() {
            if bound[at].is_none() && options.is_data_column(field.name()) {
                bound[at] = find(field).filter(|id| {
                    schema.field_by_id(*id).is_some()
                        && !bound.contains(&Some(*id))
                        && !is_anothers(*id, field)
                });
            }
        }
    }
    bound
}
