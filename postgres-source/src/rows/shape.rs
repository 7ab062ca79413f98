//! A table's columns at one point of the stream.

use std::collections::HashMap;

use arrow::datatypes::Field;
use change_stream::{
    COLUMN_ID, ChangeBuilder, Result, SOURCE_TYPE, Target, field_named, same_name,
};

use super::{Kind, SqlType};
use crate::error::invalid;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Column {
    pub(crate) name: String,
    /// Its `attnum`, which no rename changes and no later column gets.
    pub(crate) number: i16,
    pub(crate) sql_type: SqlType,
}

#[derive(Debug, Clone)]
pub(crate) struct Shape {
    pub(crate) columns: Vec<Column>,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) fields: Vec<Field>,
    pub(crate) key: Vec<usize>,
}

impl Shape {
    /// A column that `target` has as text takes Postgres's own text, whatever its kind.
    pub(crate) fn new(
        table_oid: u32,
        columns: Vec<Column>,
        mut kinds: Vec<Kind>,
        key: &[i16],
        target: Option<&Target>,
    ) -> Result<Self> {
        let mut fields = Vec::new();
        for (Column { name, number, sql_type }, kind) in columns.iter().zip(&mut kinds) {
            let id = format!("{table_oid}.{number}");
            let stored = target.and_then(|target| stored_column(target, table_oid, &id, name));
            if stored.is_some_and(|field| field.data_type().is_string()) {
                *kind = Kind::Text;
            }
            fields.push(Field::new(name, kind.data_type(), true).with_metadata(HashMap::from([
                (COLUMN_ID.to_owned(), id),
                (SOURCE_TYPE.to_owned(), format!("{}/{}", sql_type.oid, sql_type.modifier)),
            ])));
        }
        let key = key.iter().map(|&number| columns.iter().position(|it| it.number == number));
        let key =
            key.collect::<Option<_>>().ok_or_else(|| invalid("a key column has been dropped"))?;
        Ok(Self { columns, kinds, fields, key })
    }

    pub(crate) fn builder(&self) -> ChangeBuilder {
        ChangeBuilder::new(self.fields.clone().into(), &self.key)
    }
}

/// The column of `target` that has had the values of the one with this `id`, or that waits for them.
fn stored_column<'a>(
    target: &'a Target,
    table_oid: u32,
    id: &str,
    name: &str,
) -> Option<&'a Field> {
    let (prefix, recorded) = (format!("{table_oid}."), || target.source_columns.iter());
    let is_taken = recorded().any(|it| {
        same_name(&it.name, name) && it.id.as_ref().is_some_and(|id| id.starts_with(&prefix))
    });
    match recorded().find(|it| it.id.as_deref() == Some(id)) {
        Some(own) => field_named(&target.schema, &own.name),
        None => field_named(&target.schema, name).filter(|_| !is_taken),
    }
}

/// The columns that `target` has last had from this table, and the greatest number that it has met.
pub(crate) fn recorded_columns(target: &Target, table_oid: u32) -> (Vec<Column>, i16) {
    let (mut columns, mut highest_attnum) = (Vec::new(), 0);
    for recorded in &target.source_columns {
        let number = recorded
            .id
            .as_ref()
            .and_then(|id| id.strip_prefix(&format!("{table_oid}."))?.parse().ok());
        let Some(number) = number else { continue };
        highest_attnum = highest_attnum.max(number);
        let sql_type =
            recorded.source_type.as_ref().filter(|_| !recorded.is_dropped).and_then(|text| {
                let (oid, modifier) = text.split_once('/')?;
                Some(SqlType { oid: oid.parse().ok()?, modifier: modifier.parse().ok()? })
            });
        columns.extend(sql_type.map(|sql_type| Column {
            name: recorded.name.clone(),
            number,
            sql_type,
        }));
    }
    (columns, highest_attnum)
}
