//! Results on standard output.

mod printable;

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type, Schema};
use arrow::error::ArrowError;
use arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder, WriterBuilder,
};
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;

use file_source::csv_text;

pub use printable::escape_controls;
use printable::{as_json, printable};

/// The first failure to write, after which nothing more is.
static FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Like `println!`, but a failure to print does not stop the work. See [`outcome`].
#[macro_export]
macro_rules! say {
    ($($line:tt)*) => {
        $crate::output::write((format!($($line)*) + "\n").as_bytes())
    };
}

pub fn write(text: &[u8]) {
    if !is_closed()
        && let Err(error) = io::stdout().write_all(text)
    {
        FAILURE.get_or_init(|| error);
    }
}

/// Whether nothing more can be printed, so that a command which only prints may as well end.
pub fn is_closed() -> bool {
    FAILURE.get().is_some()
}

/// Fails if output was lost. A closed pipe is no loss: a reader such as `head` has seen enough.
pub fn outcome() -> Result<()> {
    match FAILURE.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        Some(error) => bail!("cannot write to standard output: {error}"),
        None => Ok(()),
    }
}

pub fn rfc_3339(time: std::time::SystemTime) -> String {
    chrono::DateTime::<chrono::Utc>::from(time).to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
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
        // CSV is for programs, which need the value itself, unless it goes to a terminal.
        let escapes = self.format == Format::Table
            || (self.format == Format::Csv && io::stdout().is_terminal());
        let batches =
            &batches.iter().map(|it| printable(it, escapes)).collect::<Result<Vec<_>>>()?;
        let mut text = Vec::new();
        match self.format {
            Format::Table if batches.is_empty() => {}
            Format::Table => {
                let options = FormatOptions::new().with_null("NULL").with_display_error(false);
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
                    text.extend(csv_text(&nested_as_json(batch)?, is_new)?.into_bytes());
                }
            }
        }
        write(&text);
        Ok(())
    }
}

/// CSV has no form for lists, maps and structs.
fn nested_as_json(batch: &RecordBatch) -> Result<RecordBatch> {
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(ExactFloats));
    let flatten = |(field, column): (&FieldRef, &ArrayRef)| {
        let column = if field.data_type().is_nested() {
            as_json(field, column, &options)?
        } else {
            column.clone()
        };
        anyhow::Ok((field.name().clone(), column))
    };
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(flatten);
    Ok(RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?)
}

/// Prints a line for each column.
pub fn print_schema(schema: &Schema) {
    for field in schema.fields() {
        let data_type = match field.data_type() {
            DataType::Utf8View => &DataType::Utf8,
            DataType::BinaryView => &DataType::Binary,
            other => other,
        };
        let not_null = if field.is_nullable() { "" } else { " not null" };
        say!("{}", escape_controls(&format!("column={}: {data_type}{not_null}", field.name())));
    }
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
