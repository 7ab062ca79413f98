//! Which column of the table each column of a source is.

use arrow::datatypes::{Field, Fields};
use change_stream::{column_id, position_of, same_name};

use super::options::Options;
use crate::protocol::Layout;
use crate::schema::stored_name;
use crate::{Error, Result};

/// For each column of the table, where a batch has it.
pub(super) type Binding = Vec<Option<usize>>;

/// Matches by the source's ids and names as last recorded, then by the table's names, and then by its
/// former names. With `is_whole`, a column that the source dropped and added again is not bound to the
/// old one of its name.
pub(super) fn bind(
    options: &Options,
    layout: &Layout,
    fields: &Fields,
    is_whole: bool,
) -> Result<Binding> {
    if let Some((_, field)) =
        fields.iter().enumerate().find(|(at, it)| position_of(fields, it.name()) != Some(*at))
    {
        return Err(Error::column(
            field.name(),
            "appears twice in the source; letter case is ignored",
        ));
    }
    let known = if is_whole { &layout.history()?.source[..] } else { &[] };
    let by_id = |field: &Field| {
        let id = column_id(field)?;
        layout.stored_position(&known.iter().find(|it| it.id.as_ref() == Some(id))?.column)
    };
    let is_another = |column: usize, field: &Field| {
        known.iter().filter(|it| it.column == stored_name(layout.field(column))).any(|it| {
            it.is_dropped && same_name(&it.name, field.name())
                || it.id.as_ref().zip(column_id(field)).is_some_and(|(a, b)| a != b)
        })
    };
    let by_source_name = |field: &Field| {
        let same = known.iter().find(|it| !it.is_dropped && same_name(&it.name, field.name()))?;
        layout.stored_position(&same.column).filter(|&at| !is_another(at, field))
    };
    let by_name =
        |field: &Field| layout.position(field.name()).filter(|&at| !is_another(at, field));
    let by_former_name =
        |field: &Field| layout.former_position(field.name()).filter(|&at| !is_another(at, field));

    let mut binding = vec![None; layout.schema.fields().len()];
    let mut unbound: Vec<_> =
        (0..fields.len()).filter(|&at| options.is_data_column(fields[at].name())).collect();
    for find in
        [&by_id as &dyn Fn(&Field) -> Option<usize>, &by_source_name, &by_name, &by_former_name]
    {
        unbound.retain(|&at| match find(&fields[at]).filter(|&column| binding[column].is_none()) {
            Some(column) => binding[column].replace(at).is_some(),
            None => true,
        });
    }
    Ok(binding)
}
