//! Results on standard output.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type, Schema};
use arrow::error::ArrowError;
use arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder, WriterBuilder,
    make_encoder,
};
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;

/// Like `println!`, but a closed pipe is an error to return and not a panic.
#[macro_export]
macro_rules! say {
    ($($line:tt)*) => {
        std::io::Write::write_all(&mut std::io::stdout(), (format!($($line)*) + "\n").as_bytes())?
    };
}

/// How rows are printed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    #[default]
    Table,
    /// A JSON object per line
    Jsonl,
    /// Comma-separated, under a header
    Csv,
}

/// Prints batches as they come.
#[derive(Debug)]
pub struct RowPrinter {
    format: Format,
    /// The columns of the last CSV header.
    header: Option<Arc<Schema>>,
}

impl RowPrinter {
    /// A printer that has printed nothing yet.
    pub fn new(format: Format) -> Self {
        Self { format, header: None }
    }

    /// Prints `batches`, which have one schema. As a table, they share one frame.
    pub fn print(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let mut text = Vec::new();
        match self.format {
            Format::Table if batches.is_empty() => {}
            Format::Table => {
                let options = FormatOptions::new().with_null("NULL");
                writeln!(text, "{}", pretty_format_batches_with_options(batches, &options)?)?;
            }
            Format::Jsonl => {
                let mut writer = WriterBuilder::new()
                    .with_explicit_nulls(true)
                    .with_encoder_factory(Arc::new(ExactFloats))
                    .build::<_, LineDelimited>(&mut text);
                batches.iter().try_for_each(|batch| writer.write(batch))?;
                writer.finish()?;
            }
            Format::Csv => {
                for batch in batches {
                    let is_new = self.header.replace(batch.schema()) != Some(batch.schema());
                    let builder = arrow::csv::WriterBuilder::new().with_header(is_new);
                    builder.build(&mut text).write(&nested_as_json(batch)?)?;
                }
            }
        }
        Ok(io::stdout().write_all(&text)?)
    }
}

/// CSV has no form for lists, maps and structs.
fn nested_as_json(batch: &RecordBatch) -> Result<RecordBatch> {
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(ExactFloats));
    let flatten = |(field, column): (&FieldRef, &ArrayRef)| {
        if !field.data_type().is_nested() {
            return Ok((field.name().clone(), column.clone()));
        }
        let mut encoder = make_encoder(field, column, &options)?;
        let mut encode = |row| {
            let mut json = Vec::new();
            encoder.encode(row, &mut json);
            String::from_utf8_lossy(&json).into_owned()
        };
        let texts = (0..column.len()).map(|row| column.is_valid(row).then(|| encode(row)));
        anyhow::Ok((field.name().clone(), Arc::new(StringArray::from_iter(texts)) as ArrayRef))
    };
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(flatten);
    Ok(RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?)
}

/// Prints a line for each column.
pub fn print_schema(schema: &Schema) -> Result<()> {
    for field in schema.fields() {
        let data_type = match field.data_type() {
            DataType::Utf8View => &DataType::Utf8,
            DataType::BinaryView => &DataType::Binary,
            other => other,
        };
        let not_null = if field.is_nullable() { "" } else { " not null" };
        say!("column={}: {data_type}{not_null}", field.name());
    }
    Ok(())
}

/// Writes NaN and the infinities as strings, as Spark does. Arrow would write `null`.
#[derive(Debug)]
struct ExactFloats;

struct FloatEncoder<'a>(&'a dyn Array);

impl EncoderFactory for ExactFloats {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let is_float = matches!(array.data_type(), DataType::Float32 | DataType::Float64);
        let encoder = || NullableEncoder::new(Box::new(FloatEncoder(array)), array.logical_nulls());
        Ok(is_float.then(encoder))
    }
}

impl Encoder for FloatEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = match self.0.as_primitive_opt::<Float32Type>() {
            Some(floats) => format!("{:?}", floats.value(row)),
            None => format!("{:?}", self.0.as_primitive::<Float64Type>().value(row)),
        };
        out.extend_from_slice(match text.as_str() {
            "NaN" => b"\"NaN\"",
            "inf" => b"\"Infinity\"",
            "-inf" => b"\"-Infinity\"",
            finite => finite.as_bytes(),
        });
    }
}
