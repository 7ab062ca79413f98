//! The columns that a run of events has.

use std::collections::BTreeSet;

use arrow::datatypes::Field;
use change_stream::{ChangeBuilder, Target, Value, field_named, same_name, with_initial_value};

use crate::Problem;
use crate::connect_schema::ConnectSchema;
use crate::event::Object;
use crate::reading::{Form, Reading};

const NIL_UUID: &str = "00000000-0000-0000-0000-000000000000";

/// What a shape was made from. Events for which it is the same have the same columns.
#[derive(Debug)]
enum Basis {
    Schema(String),
    Names,
}

#[derive(Debug)]
pub(crate) struct Shape {
    basis: Basis,
    fields: Vec<Field>,
    readings: Vec<Reading>,
    /// Those of the schema, if there is one.
    declared: Vec<ConnectSchema>,
}

impl Shape {
    pub(crate) fn of_schema(schema: &str) -> Result<Self, Problem> {
        let declared = ConnectSchema::columns_in(schema)?;
        let reading = |it: &ConnectSchema| {
            it.reading()
                .ok_or_else(|| format!("column `{}` has a type that is not known", it.field))
        };
        let readings: Vec<_> = declared.iter().map(reading).collect::<Result<_, _>>()?;
        let fields = declared
            .iter()
            .zip(&readings)
            .map(|(it, reading)| Field::new(&it.field, reading.data_type(), true));
        Ok(Self {
            basis: Basis::Schema(schema.to_owned()),
            fields: fields.collect(),
            readings,
            declared,
        })
    }

    /// For a row without a schema, whose types are those of `target`.
    pub(crate) fn of_row(
        row: &Object,
        target: &Target,
        forms: &[(String, Form)],
    ) -> Result<Self, Problem> {
        let (mut fields, mut readings) = (Vec::new(), Vec::new());
        for name in row.keys() {
            let form = forms.iter().rfind(|(column, _)| same_name(column, name)).map(|it| it.1);
            let column = field_named(&target.schema, present_name(target, name));
            let reading = column.and_then(|it| Reading::of(it.data_type(), form)).ok_or_else(|| {
                format!("it has no schema, and the table has no type to read `{name}` as; `alter` the table to add or rename it")
            })?;
            fields.push(Field::new(name, reading.data_type(), true));
            readings.push(reading);
        }
        Ok(Self { basis: Basis::Names, fields, readings, declared: Vec::new() })
    }

    pub(crate) fn fits(&self, schema: Option<&str>, row: &Object) -> bool {
        match &self.basis {
            Basis::Schema(own) => schema == Some(own),
            Basis::Names => schema.is_none() && row.keys().eq(self.names()),
        }
    }

    pub(crate) fn has_schema(&self) -> bool {
        matches!(self.basis, Basis::Schema(_))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().map(Field::name)
    }

    pub(crate) fn builder(&self, key: &[String]) -> Result<ChangeBuilder, Problem> {
        let position = |name: &String| {
            self.names()
                .position(|it| it == name)
                .ok_or_else(|| format!("the row lacks the key column `{name}`"))
        };
        let key: Vec<_> = key.iter().map(position).collect::<Result<_, _>>()?;
        Ok(ChangeBuilder::new(self.fields.clone().into(), &key))
    }

    /// The values of the columns that are `wanted`, and NULL for the others.
    pub(crate) fn read(
        &self,
        row: &Object,
        wanted: impl Fn(&String) -> bool,
    ) -> Result<Vec<Value<'static>>, Problem> {
        if let Some(name) = row.keys().nth(self.fields.len()) {
            return Err(format!("the row has more columns than its schema, such as `{name}`"));
        }
        let read = |(name, reading): (&String, &Reading)| match row.get(name) {
            _ if !wanted(name) => Ok(Value::Null),
            Some(json) => {
                reading.read_column(json).map_err(|problem| format!("column `{name}` {problem}"))
            }
            None => Err(format!("the row lacks the column `{name}`")),
        };
        self.names().zip(&self.readings).map(read).collect()
    }

    /// Gives each column that `is_new` its default as the value of old rows, since adding it sent no event.
    pub(crate) fn set_initial_values(
        &mut self,
        is_new: impl Fn(&str) -> bool,
    ) -> Result<(), Problem> {
        let columns = self.declared.iter().zip(&self.readings).zip(&mut self.fields);
        for ((declared, reading), field) in columns.filter(|((it, _), _)| is_new(&it.field)) {
            let filled = match &declared.default {
                None if declared.optional => continue,
                None => None,
                Some(json) => {
                    let value = reading
                        .read_column(json)
                        .ok()
                        .filter(|it| !stands_for_expression(reading, it));
                    value.and_then(|value| with_initial_value(field.clone(), &value))
                }
            };
            *field = filled.ok_or_else(|| {
                format!(
                    "the stream does not tell what old rows have in the new column `{}`; `alter` the \
                     table to add it, and have Debezium snapshot the table again",
                    declared.field
                )
            })?;
        }
        Ok(())
    }
}

/// Debezium sends a zero in place of a default such as `now()`.
fn stands_for_expression(reading: &Reading, value: &Value) -> bool {
    match (reading, value) {
        (Reading::Date | Reading::Timestamp { .. } | Reading::Span(_), Value::Integer(0)) => true,
        (_, Value::Text(text)) => text == NIL_UUID,
        _ => false,
    }
}

/// What `target` now calls the column that events call `name`.
pub(crate) fn present_name<'a>(target: &'a Target, name: &'a str) -> &'a str {
    target.renames.iter().find(|(old, _)| same_name(old, name)).map_or(name, |(_, new)| new)
}

/// The columns that `target` takes from its source, by their names there in lower case.
pub(crate) fn expected_columns(target: &Target) -> BTreeSet<String> {
    let dropped = target.source_columns.iter().filter(|it| it.is_dropped).map(|it| &it.name);
    let is_back = |name: &str| {
        target.source_columns.iter().any(|it| !it.is_dropped && same_name(&it.name, name))
    };
    let others: Vec<_> = dropped.filter(|it| !is_back(it)).chain(&target.own_columns).collect();
    let names = target.schema.fields().iter().map(|it| it.name());
    names
        .filter(|name| !others.iter().any(|it| same_name(it, name)))
        .map(|it| it.to_lowercase())
        .collect()
}
