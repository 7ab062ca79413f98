//! JSON Lines, whose values are read by the same rules as a CSV file's.
//!
//! Arrow's own reader would round numbers to fit, and pass over nested fields that a table lacks.

use std::{borrow::Cow, cell::Cell, path::Path, sync::Arc};

use arrow::{
    array::{
        ArrayRef, ListArray, MapArray, RecordBatch, RecordBatchOptions, StringArray, StructArray,
    },
    buffer::{NullBuffer, OffsetBuffer},
    datatypes::{DataType, Field, Fields, Schema},
};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    CsvOptions, MAX_COLUMNS, MAX_NESTING,
    candidates::Candidates,
    column::Spelling,
    decode::{bad_value, cast_strictly},
    number::DecimalMark,
    records,
};
use crate::{Error, Result};

/// A value as it is written. `None` for `null`, and for a field that is left out.
type Value<'a> = Option<&'a RawValue>;

/// A column takes room in every row, so fields that few rows have can take far more than the text.
const MAX_ABSENT_VALUES: usize = 200_000_000;

/// Reads `text`, with a JSON object on each line or in one array. Errors name `path`.
///
/// Fields match the `known` columns in any letter case and get their types, and one that a line
/// leaves out is NULL. The types of other fields are inferred. The call blocks.
///
/// # Errors
///
/// If the text is not JSON, is over 2 GiB, is past [`MAX_COLUMNS`] or [`MAX_NESTING`], or has a value
/// that does not fit its column exactly.
pub fn read_json_lines(
    path: &Path,
    text: &str,
    known: &Schema,
    options: &CsvOptions,
) -> Result<RecordBatch> {
    read_json_lines_without(path, text, known, &[], options)
}

/// As [`read_json_lines`], leaving out those of the `omissible` columns that no line names.
pub(crate) fn read_json_lines_without(
    path: &Path,
    text: &str,
    known: &Schema,
    omissible: &[String],
    options: &CsvOptions,
) -> Result<RecordBatch> {
    if i32::try_from(text.len()).is_err() {
        return Err(Error::layout(path, 1, "the file is over 2 GiB; split it", None));
    }
    let (depth, column_count, absent_count) = Default::default();
    let reader = Reader { path, text, omissible, options, depth, column_count, absent_count };
    let mut objects = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let not_json = |cause: serde_json::Error| {
            Error::layout(
                path,
                cause.line() as u64,
                format!("expected a JSON object on each line: {cause}"),
                None,
            )
        };
        match value.map_err(not_json)? {
            array if array.get().starts_with('[') => {
                objects.extend(reader.parse::<Vec<&RawValue>>(array, "a list")?)
            }
            object => objects.push(object),
        }
    }
    let objects: Vec<_> = objects.into_iter().map(Some).collect();
    let (fields, columns) = reader.fields(&objects, known.fields(), "")?;
    let options = RecordBatchOptions::new().with_row_count(Some(objects.len()));
    Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)?)
}

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    omissible: &'a [String],
    options: &'a CsvOptions,
    /// How many objects and lists the column in hand lies within.
    depth: Cell<usize>,
    /// Of the columns whose types are inferred: their number, and the rows that lack them.
    column_count: Cell<usize>,
    absent_count: Cell<usize>,
}

impl<'a> Reader<'a> {
    fn fields(
        &self,
        objects: &[Value<'a>],
        known: &Fields,
        prefix: &str,
    ) -> Result<(Fields, Vec<ArrayRef>)> {
        let column = |name: &str| (name.to_owned(), Vec::new());
        let mut found: IndexMap<_, _> =
            known.iter().map(|it| (it.name().to_lowercase(), column(it.name()))).collect();
        for (row, object) in objects.iter().enumerate() {
            for (name, value) in self.entries(*object)? {
                let earlier_count = found.len();
                let (first_name, present) =
                    found.entry(name.to_lowercase()).or_insert_with(|| column(&name));
                if present.last().is_some_and(|&(last, _)| last == row) {
                    let reason = format!("`{first_name}` is there twice; letter case is ignored");
                    return Err(self.refuse(&objects[row..], reason));
                }
                present.push((row, value));
                if found.len() > earlier_count
                    && self.column_count.replace(self.column_count.get() + 1) == MAX_COLUMNS
                {
                    return Err(self.refuse(
                        &objects[row..],
                        format!("there are more than {MAX_COLUMNS} different fields"),
                    ));
                }
            }
        }
        let absent =
            found.values().skip(known.len()).map(|(_, present)| objects.len() - present.len());
        self.absent_count.set(self.absent_count.get() + absent.sum::<usize>());
        if self.absent_count.get() > MAX_ABSENT_VALUES {
            let reason =
                "the rows leave out more than 200 million of their fields in all; split the file";
            return Err(self.refuse(objects, reason.to_owned()));
        }
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (at, (name, present)) in found.into_values().enumerate() {
            if present.is_empty() && prefix.is_empty() && self.omissible.contains(&name) {
                continue;
            }
            let mut values = vec![None; objects.len()];
            present.into_iter().for_each(|(row, value)| values[row] = value);
            let column = self.column(
                &values,
                known.get(at).map(|it| it.data_type()),
                &format!("{prefix}{name}"),
            )?;
            fields.push(Field::new(name, column.data_type().clone(), true));
            columns.push(column);
        }
        Ok((fields.into(), columns))
    }

    fn column(
        &self,
        values: &[Value<'a>],
        known: Option<&DataType>,
        name: &str,
    ) -> Result<ArrayRef> {
        let all_start_with = |first| {
            let mut present = values.iter().flatten().peekable();
            present.peek().is_some() && present.all(|value| value.get().starts_with(first))
        };
        let depth = self.depth.replace(self.depth.get() + 1);
        if depth > MAX_NESTING {
            return Err(self
                .refuse(values, format!("a value is nested more than {MAX_NESTING} levels deep")));
        }
        let column = match known {
            Some(DataType::Struct(fields)) => self.structs(values, fields, name),
            Some(DataType::List(item)) => self.lists(values, Some(item.data_type()), name),
            Some(DataType::Map(entries, _))
                if let DataType::Struct(sides) = entries.data_type() =>
            {
                self.maps(values, sides.last().map(|side| side.data_type()), name)
            }
            None if all_start_with('{')
                && values.iter().flatten().any(|it| it.get().contains(':')) =>
            {
                self.structs(values, &Fields::empty(), name)
            }
            None if all_start_with('[') => self.lists(values, None, name),
            _ => self.scalars(values, known, name),
        };
        self.depth.set(depth);
        column
    }

    /// An error on the line of the first of `values`.
    fn refuse(&self, values: &[Value<'a>], reason: String) -> Error {
        let line = values.iter().flatten().next().map_or(1, |value| self.line_of(value));
        Error::layout(self.path, line, reason, None)
    }

    fn structs(&self, values: &[Value<'a>], known: &Fields, name: &str) -> Result<ArrayRef> {
        let (fields, columns) = self.fields(values, known, &format!("{name}."))?;
        Ok(Arc::new(StructArray::try_new(fields, columns, nulls(values))?))
    }

    fn lists(&self, values: &[Value<'a>], item: Option<&DataType>, name: &str) -> Result<ArrayRef> {
        let parse = |value: &Value<'a>| {
            value.map_or(Ok(Vec::new()), |it| self.parse::<Vec<Value>>(it, "a list"))
        };
        let lists = values.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let items = self.column(&lists.concat(), item, name)?;
        let field = Field::new_list_field(items.data_type().clone(), true);
        let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
        Ok(Arc::new(ListArray::try_new(field.into(), offsets, items, nulls(values))?))
    }

    fn maps(
        &self,
        values: &[Value<'a>],
        value_type: Option<&DataType>,
        name: &str,
    ) -> Result<ArrayRef> {
        let maps = values.iter().map(|value| self.entries(*value)).collect::<Result<Vec<_>>>()?;
        let (keys, items): (Vec<_>, Vec<_>) =
            maps.iter().flatten().map(|(key, item)| (key.as_str(), *item)).unzip();
        let (keys, items) =
            (Arc::new(StringArray::from(keys)) as ArrayRef, self.column(&items, value_type, name)?);
        let sides = [
            Field::new("key", DataType::Utf8, false),
            Field::new("value", items.data_type().clone(), true),
        ];
        let pairs = StructArray::try_new(sides.to_vec().into(), vec![keys, items], None)?;
        let field = Field::new("entries", DataType::Struct(pairs.fields().clone()), false);
        let offsets = OffsetBuffer::from_lengths(maps.iter().map(IndexMap::len));
        Ok(Arc::new(MapArray::try_new(field.into(), offsets, pairs, nulls(values), false)?))
    }

    /// An object or a list among them counts as its text.
    fn scalars(
        &self,
        values: &[Value<'a>],
        known: Option<&DataType>,
        name: &str,
    ) -> Result<ArrayRef> {
        let is_string = |value: &&RawValue| value.get().starts_with('"');
        let unquote = |value: &'a RawValue| match is_string(&value) {
            true => self.parse::<String>(value, "text").map(Cow::Owned),
            false => Ok(Cow::Borrowed(value.get())),
        };
        let texts = values
            .iter()
            .map(|value| value.map(unquote).transpose())
            .collect::<Result<Vec<_>>>()?;
        let has_strings = values.iter().flatten().any(is_string);
        let mark = if has_strings {
            DecimalMark::given(self.options).unwrap_or(DecimalMark::LikelyPoint)
        } else {
            DecimalMark::Point
        };
        let spelling = Spelling::new(mark, self.options, true);

        let data_type = known.cloned().unwrap_or_else(|| {
            let mut candidates = Candidates::ALL;
            texts.iter().flatten().for_each(|text| candidates.narrow(text, &spelling));
            // JSON has numbers and booleans, so a string that looks like one is meant as text.
            Some(candidates.narrowest())
                .filter(|it| !has_strings || it.is_temporal())
                .unwrap_or(DataType::Utf8)
        });
        let field = Field::new(name, data_type, true);
        let mut builder =
            spelling.builder_for(&field, values.len()).ok_or_else(|| Error::unsupported(&field))?;
        for (value, text) in values.iter().zip(&texts) {
            let (is_quoted, text) = (text.is_some(), text.as_deref().unwrap_or_default());
            if let Err(refusal) = builder.push(records::Field { text, is_quoted }) {
                return Err(bad_value(
                    self.path,
                    value.map_or(1, |it| self.line_of(it)),
                    &field,
                    text,
                    refusal,
                ));
            }
        }
        cast_strictly(&builder.finish(), field.data_type())
    }

    fn entries(&self, object: Value<'a>) -> Result<IndexMap<String, Value<'a>>> {
        object.map_or(Ok(IndexMap::new()), |object| self.parse(object, "an object"))
    }

    fn parse<T: Deserialize<'a>>(&self, value: &'a RawValue, expected: &str) -> Result<T> {
        serde_json::from_str(value.get()).map_err(|_| {
            let shown = &value.get()[..value.get().floor_char_boundary(60)];
            Error::layout(
                self.path,
                self.line_of(value),
                format!("expected {expected} in JSON, found `{shown}`"),
                None,
            )
        })
    }

    fn line_of(&self, value: &RawValue) -> u64 {
        let offset = value.get().as_ptr().addr() - self.text.as_ptr().addr();
        1 + records::count_lines(&self.text.as_bytes()[..offset])
    }
}

fn nulls(values: &[Value<'_>]) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
}
