//! Replies to Arrow batches, with no allocation per record or value.

mod column;
mod decimal;
mod evidence;
mod form;
mod protobuf;
mod rows;
mod value;

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use pixels_metadata::{Column, FRESHNESS_COLUMN, PixelsType, TableDefinition};

use crate::{Error, Result, change_schema, evolution::check_grows_into};
pub(crate) use evidence::Evidence;
pub use form::ColumnForm;
use form::Forms;
pub(crate) use protobuf::{put_field, records};
pub(crate) use rows::{Fault, FaultKind, RowsBuilder};
#[cfg(feature = "simulator")]
pub(crate) use value::MICROS_PER_DAY;

/// The largest reply that is read: 1 GiB. A larger one is refused from its header, and is lost.
pub const MAX_REPLY_BYTES: usize = 1 << 30;

/// The largest record that is decoded: 512 MiB. A larger one is a bad record.
pub const MAX_RECORD_BYTES: usize = 512 << 20;

/// The largest value that is decoded: 128 MiB. A larger one makes a bad record.
pub const MAX_VALUE_BYTES: usize = 128 << 20;

/// What Debezium sends in place of a large text or binary value that did not change.
pub const UNAVAILABLE_VALUE: &str = "__debezium_unavailable_value";

/// How a server encodes decimals. Digits beyond a column's scale are rounded half away from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalForm {
    /// The form that each column's values show. A value that nothing settles is refused.
    #[default]
    Auto,
    /// The unscaled value in 8 or 16 bytes, as newer servers send it.
    Unscaled,
    /// Decimal text, with or without an exponent.
    Text,
    /// An IEEE float of 4 or 8 bytes.
    Float,
}

/// Choices for all columns that the bytes of a value cannot settle. A [`ColumnForm`] overrides them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodeOptions {
    /// How decimals are encoded.
    pub decimal_form: DecimalForm,
    /// Whether 8-byte timestamps count milliseconds, as an older server's do for source columns of
    /// precision 3 or less, rather than microseconds.
    pub timestamps_in_millis: bool,
    /// Whether the server flags NULLs, so that an empty string or binary value is not one.
    pub trust_null_flag: bool,
}

impl DecodeOptions {
    /// Sets [`decimal_form`](Self::decimal_form).
    pub fn with_decimal_form(self, decimal_form: DecimalForm) -> Self {
        Self { decimal_form, ..self }
    }

    /// Sets [`timestamps_in_millis`](Self::timestamps_in_millis).
    pub fn with_timestamps_in_millis(self, timestamps_in_millis: bool) -> Self {
        Self { timestamps_in_millis, ..self }
    }

    /// Sets [`trust_null_flag`](Self::trust_null_flag).
    pub fn with_trust_null_flag(self, trust_null_flag: bool) -> Self {
        Self { trust_null_flag, ..self }
    }
}

/// Decodes the replies of one table into batches in the form of [`change_schema`].
#[derive(Clone, Debug)]
pub struct Decoder {
    table: Arc<TableDefinition>,
    schema: SchemaRef,
    options: DecodeOptions,
    /// Columns are only ever added at the end, so any count from this one up fits.
    min_column_count: usize,
    /// The positions of the columns that are decoded, if not all are.
    chosen: Option<Arc<[usize]>>,
    /// The forms that the caller has declared, by column name. The last of a name counts.
    forms: Vec<(String, ColumnForm)>,
    /// The positions of the columns that are read from a delete besides its key.
    sequence: Vec<usize>,
}

impl Decoder {
    /// A decoder of `table`'s records.
    ///
    /// # Errors
    ///
    /// If the table has a column with the name of one that a batch adds.
    pub fn new(table: Arc<TableDefinition>, options: DecodeOptions) -> Result<Self> {
        let schema = change_schema(&table);
        let (own, added) = schema.fields().split_at(table.columns().len());
        let is_taken = |name: &str| own.iter().any(|field| field.name().eq_ignore_ascii_case(name));
        if let Some(field) = added.iter().find(|field| is_taken(field.name())) {
            let reason = format!("the column name `{}` is reserved; rename it", field.name());
            return Err(Error::invalid("table", reason));
        }
        let min_column_count = shortest_record(own.iter().map(|field| field.name().as_str()));
        let (forms, sequence) = (Vec::new(), Vec::new());
        Ok(Self { table, schema, options, min_column_count, chosen: None, forms, sequence })
    }

    /// Declares how the server sends `column`.
    ///
    /// # Errors
    ///
    /// If the table has no such column, or its type cannot come in that form.
    pub fn with_column_form(mut self, column: &str, form: ColumnForm) -> Result<Self> {
        form.check_suits(column, self.table.columns()[self.position(column)?].pixels_type())?;
        self.forms.push((column.to_owned(), form));
        Ok(self)
    }

    /// Reads these columns from a delete's row too, where the source has logged them.
    pub(crate) fn with_sequence_columns(self, names: &[String]) -> Result<Self> {
        let sequence = names.iter().map(|name| self.position(name)).collect::<Result<_>>()?;
        Ok(Self { sequence, ..self })
    }

    fn position(&self, name: &str) -> Result<usize> {
        let found = self.table.columns().iter().position(|it| is_same_name(it.name(), name));
        found.ok_or_else(|| {
            Error::invalid("column", format!("`{}` has no `{name}`", self.table_name()))
        })
    }

    /// What is known of each column's form before any record is seen.
    fn first_evidence(&self) -> impl Iterator<Item = Evidence> {
        let declared = |column: &Column| {
            let own = self.forms.iter().rfind(|(name, _)| is_same_name(name, column.name()));
            own.map(|&(_, form)| form).or(match (column.pixels_type(), self.options.decimal_form) {
                (PixelsType::Timestamp, _) if self.options.timestamps_in_millis => {
                    Some(ColumnForm::Millis)
                }
                (PixelsType::Decimal { .. }, DecimalForm::Unscaled) => Some(ColumnForm::Unscaled),
                (PixelsType::Decimal { .. }, DecimalForm::Text) => Some(ColumnForm::Text),
                (PixelsType::Decimal { .. }, DecimalForm::Float) => Some(ColumnForm::Float),
                _ => None,
            })
        };
        self.table.columns().iter().map(move |it| Evidence::new(it.pixels_type(), declared(it)))
    }

    /// Also accepts records from when the table had only its first `count` columns, or more.
    #[must_use]
    pub fn with_earlier_column_count(mut self, count: usize) -> Self {
        self.min_column_count = self.min_column_count.min(count.max(1));
        self
    }

    /// Decodes only these columns and the key.
    pub(crate) fn with_columns(self, names: &[String]) -> Result<Self> {
        let mut chosen: Vec<_> =
            names.iter().map(|name| self.position(name)).collect::<Result<_>>()?;
        chosen.extend(self.table.key_positions());
        chosen.sort_unstable();
        chosen.dedup();
        self.with_chosen(Some(chosen.into()))
    }

    fn with_chosen(mut self, chosen: Option<Arc<[usize]>>) -> Result<Self> {
        if let Some(chosen) = &chosen {
            let added = self.table.columns().len()..self.schema.fields().len();
            self.schema = self
                .schema
                .project(&chosen.iter().copied().chain(added).collect::<Vec<_>>())?
                .into();
        }
        Ok(Self { chosen, ..self })
    }

    fn is_chosen(&self, position: usize) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen.contains(&position))
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// Decodes a `PollResponse` message. A delete that names no row gives no row.
    ///
    /// # Errors
    ///
    /// At the first record that is bad, or has a value whose form the reply does not settle. Its
    /// offset counts from 1 within the reply.
    pub fn decode(&self, reply: &[u8]) -> Result<RecordBatch> {
        if reply.len() > MAX_REPLY_BYTES {
            return Err(Error::invalid("reply", "it is larger than 1 GiB"));
        }
        let mut evidence = Vec::new();
        let mut rows = RowsBuilder::new(self, &mut evidence, records(reply).count())?;
        for (offset, record) in (1..).zip(records(reply)) {
            let pushed = record
                .map_err(|_| Fault::malformed())
                .and_then(|record| rows.push(record, || records(reply).flatten()));
            pushed.map_err(|fault| self.bad_record(offset, fault))?;
        }
        rows.finish()
    }

    pub(crate) fn table(&self) -> &Arc<TableDefinition> {
        &self.table
    }

    pub(crate) fn table_name(&self) -> String {
        format!("{}.{}", self.table.database(), self.table.name())
    }

    pub(crate) fn bad_record(&self, offset: u64, fault: Fault) -> Error {
        let Fault { column, reason, .. } = fault;
        Error::BadRecord { table: self.table_name(), offset, column, reason }
    }

    pub(crate) fn unknown_form(&self, offset: u64, fault: Fault, forms: Forms) -> Error {
        let (column, reason) = (fault.column.unwrap_or_default(), fault.reason);
        let (table, forms) = (self.table_name(), forms.iter().collect());
        Error::UnknownForm { table, offset, column, reason, forms }
    }

    /// A decoder with the same choices for another definition of the table, as far as they apply.
    pub(crate) fn for_table(&self, table: Arc<TableDefinition>) -> Result<Self> {
        let mut decoder = Self::new(table, self.options)?;
        let moved = |positions: &[usize]| -> Vec<usize> {
            let names = positions.iter().map(|&at| self.table.columns()[at].name());
            names.filter_map(|name| decoder.position(name).ok()).collect()
        };
        let chosen = self.chosen.as_deref().map(|chosen| moved(chosen).into());
        decoder.sequence = moved(&self.sequence);
        for (column, form) in &self.forms {
            decoder = decoder.clone().with_column_form(column, *form).unwrap_or(decoder);
        }
        let has_grown = check_grows_into(&self.table, &decoder.table, |_, _| false).is_ok();
        let earlier_count = if has_grown { self.min_column_count } else { usize::MAX };
        Ok(decoder.with_chosen(chosen)?.with_earlier_column_count(earlier_count))
    }
}

pub(crate) fn is_same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

/// The fewest values in a record of a table with these columns: a benchmark row may lack its last.
pub(crate) fn shortest_record<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> usize {
    let count = names.len();
    let may_lack_last =
        count > 1 && names.last().is_some_and(|last| is_same_name(last, FRESHNESS_COLUMN));
    count - usize::from(may_lack_last)
}
