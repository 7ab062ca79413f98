//! JSON Lines, whose values are read by the same rules as a CSV file's.
//!
//! Arrow's own reader would round numbers to fit, and pass over nested fields that a table lacks.

use std::{borrow::Cow, path::Path, sync::Arc};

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
    CsvOptions,
    column::{self, Spelling},
    decode::{bad_value, cast_strictly},
    infer::Candidates,
    number::DecimalMark,
    records,
    temporal::Calendar,
};
use crate::{Error, Result};

/// A value as it is written. `None` for `null`, and for a field that is left out.
type Value<'a> = Option<&'a RawValue>;

/// Reads `text`, with a JSON object on each line or in one array. Errors name `path`.
///
/// Fields match the `known` columns in any letter case and get their types, and one that a line
/// leaves out is NULL. The types of other fields are inferred. The call blocks.
///
/// # Errors
///
/// If the text is not JSON or is over 2 GiB, or a value does not fit its column exactly.
pub fn read_json_lines(
    path: &Path,
    text: &str,
    known: &Schema,
    options: &CsvOptions,
) -> Result<RecordBatch> {
    if i32::try_from(text.len()).is_err() {
        return Err(Error::layout(path, 1, "the file is over 2 GiB; split it", None));
    }
    let (reader, mut objects) = (Reader { path, text, options }, Vec::new());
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
    options: &'a CsvOptions,
}

impl<'a> Reader<'a> {
    fn fields(
        &self,
        objects: &[Value<'a>],
        known: &Fields,
        prefix: &str,
    ) -> Result<(Fields, Vec<ArrayRef>)> {
        let column = |name: &str| (name.to_owned(), vec![None; objects.len()]);
        let mut found: IndexMap<_, _> =
            known.iter().map(|it| (it.name().to_lowercase(), column(it.name()))).collect();
        for (row, object) in objects.iter().enumerate() {
            for (name, value) in self.entries(*object)? {
                found.entry(name.to_lowercase()).or_insert_with(|| column(&name)).1[row] = value;
            }
        }
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (at, (name, values)) in found.into_values().enumerate() {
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
        match known {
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
        }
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
        let spelling = Spelling { mark, calendar: Calendar::new(self.options) };

        let data_type = known.cloned().unwrap_or_else(|| {
            let mut candidates = Candidates::ALL;
            texts.iter().flatten().for_each(|text| candidates.narrow(text, &spelling));
            // JSON has numbers and booleans, so a string that looks like one is meant as text.
            Some(candidates.narrowest())
                .filter(|it| !has_strings || it.is_temporal())
                .unwrap_or(DataType::Utf8)
        });
        let field = Field::new(name, data_type, true);
        let mut builder = column::builder(field.data_type(), &spelling, values.len())
            .ok_or_else(|| Error::unsupported(&field))?;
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
