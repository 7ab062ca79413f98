//! Turns the values that Arrow would print wrongly, or not at all, into text.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StringArray, StructArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Fields, Int64Type, Schema, TimeUnit};
use arrow::json::writer::{EncoderOptions, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use change_stream::MICROS_PER_DAY;

/// The calendar repeats after this many days, which are 400 years.
const CYCLE_DAYS: i64 = 146_097;

/// `rows` with text in place of times and of map keys, and control characters escaped if asked.
pub(super) fn printable(rows: &RecordBatch, escapes: bool) -> Result<RecordBatch> {
    let (fields, columns) = printable_columns(rows.schema_ref().fields(), rows.columns(), escapes)?;
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

/// Keeps a value from moving the cursor or sending a terminal commands.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => escaped.extend(character.escape_default()),
            false => escaped.push(character),
        }
    }
    escaped
}

fn printable_columns(
    fields: &Fields,
    columns: &[ArrayRef],
    escapes: bool,
) -> Result<(Fields, Vec<ArrayRef>)> {
    let columns =
        columns.iter().map(|it| printable_array(it, escapes)).collect::<Result<Vec<_>>>()?;
    let fields = fields.iter().zip(&columns).map(|(field, column)| {
        let name = if escapes { escape_controls(field.name()) } else { field.name().clone() };
        retyped(field, column).as_ref().clone().with_name(name)
    });
    Ok((fields.collect(), columns))
}

fn retyped(field: &FieldRef, values: &dyn Array) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(values.data_type().clone()))
}

fn printable_array(array: &ArrayRef, escapes: bool) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::Date32 => times(array, 1)?,
        DataType::Timestamp(TimeUnit::Microsecond, _) => times(array, MICROS_PER_DAY)?,
        text if escapes && text.is_string() => {
            let texts = cast(array, &DataType::Utf8View)?;
            Arc::new(StringArray::from_iter(
                texts.as_string_view().iter().map(|it| it.map(escape_controls)),
            ))
        }
        DataType::Struct(fields) if !fields.is_empty() => {
            let (fields, columns) =
                printable_columns(fields, array.as_struct().columns(), escapes)?;
            Arc::new(StructArray::try_new(fields, columns, nulls)?)
        }
        DataType::List(item) => {
            let lists = array.as_list::<i32>();
            let items = printable_array(lists.values(), escapes)?;
            Arc::new(ListArray::try_new(
                retyped(item, &items),
                lists.offsets().clone(),
                items,
                nulls,
            )?)
        }
        DataType::Map(entries, _) => {
            let (maps, sides) = (array.as_map(), array.as_map().entries().fields());
            let keys = as_json_keys(&sides[0], printable_array(maps.keys(), escapes)?)?;
            let values = printable_array(maps.values(), escapes)?;
            let sides = vec![retyped(&sides[0], &keys), retyped(&sides[1], &values)];
            let pairs = StructArray::try_new(sides.into(), vec![keys, values], None)?;
            Arc::new(MapArray::try_new(
                retyped(entries, &pairs),
                maps.offsets().clone(),
                pairs,
                nulls,
                false,
            )?)
        }
        _ => array.clone(),
    })
}

/// The keys of a JSON object must be text.
fn as_json_keys(field: &FieldRef, keys: ArrayRef) -> Result<ArrayRef> {
    if keys.data_type().is_nested() {
        return as_json(&retyped(field, &keys), &keys, &EncoderOptions::default());
    }
    let formatter = ArrayFormatter::try_new(&keys, &FormatOptions::new())?;
    let texts = (0..keys.len()).map(|row| formatter.value(row).try_to_string().map(Some));
    Ok(Arc::new(texts.collect::<Result<StringArray, _>>()?))
}

/// Each value as JSON text.
pub(super) fn as_json(
    field: &FieldRef,
    column: &ArrayRef,
    options: &EncoderOptions,
) -> Result<ArrayRef> {
    let mut encoder = make_encoder(field, column, options)?;
    let mut encode = |row| {
        let mut json = Vec::new();
        encoder.encode(row, &mut json);
        String::from_utf8_lossy(&json).into_owned()
    };
    let texts = (0..column.len()).map(|row| column.is_valid(row).then(|| encode(row)));
    Ok(Arc::new(StringArray::from_iter(texts)))
}

/// Arrow's calendar ends in the year 262142. A time beyond is moved by whole cycles into its range,
/// and its year is put right afterwards.
fn times(array: &ArrayRef, units_per_day: i64) -> Result<ArrayRef> {
    let cycle = CYCLE_DAYS * units_per_day;
    let counts = cast(array, &DataType::Int64)?;
    let counts = counts.as_primitive::<Int64Type>();
    let cycles = |count: i64| Some(count / cycle).filter(|it| it.abs() > 100).unwrap_or(0);
    let near = counts.unary::<_, Int64Type>(|count| count - cycles(count) * cycle);
    let near = cast(&near, array.data_type())?;
    let formatter = ArrayFormatter::try_new(&near, &FormatOptions::new())?;
    let spell = |(row, count): (usize, Option<i64>)| {
        let Some(count) = count else { return Ok(None) };
        let text = formatter.value(row).try_to_string()?;
        anyhow::Ok(Some(match cycles(count) {
            0 => text,
            cycles => format!("{:+}{}", text[..4].parse::<i64>()? + cycles * 400, &text[4..]),
        }))
    };
    Ok(Arc::new(counts.iter().enumerate().map(spell).collect::<Result<StringArray>>()?))
}
