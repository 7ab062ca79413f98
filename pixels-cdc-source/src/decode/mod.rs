//! Replies to Arrow batches, with no allocation per record or value.

mod column;
mod decimal;
mod protobuf;
mod rows;
mod value;

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use pixels_metadata::{FRESHNESS_COLUMN, TableDefinition};

use crate::{Error, Result, change_schema};
pub(crate) use protobuf::{put_field, records};
pub(crate) use rows::{Fault, RowsBuilder};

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
    /// Text if the bytes spell a number, and otherwise the form that has their length. This can
    /// misread only a float below 0.0005 or an unscaled value of 38 digits.
    #[default]
    Auto,
    /// The unscaled value in 8 or 16 bytes, as newer servers send it.
    Unscaled,
    /// Decimal text, with or without an exponent.
    Text,
    /// An IEEE float of 4 or 8 bytes.
    Float,
}

/// Choices that the bytes of a value cannot settle.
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
        Ok(Self { table, schema, options, min_column_count, chosen: None })
    }

    /// Also accepts records from when the table had only its first `count` columns, or more.
    #[must_use]
    pub fn with_earlier_column_count(mut self, count: usize) -> Self {
        self.min_column_count = self.min_column_count.min(count.max(1));
        self
    }

    /// Decodes only these columns and the key.
    pub(crate) fn with_columns(self, names: &[String]) -> Result<Self> {
        let columns = self.table.columns();
        let position = |name: &String| {
            let found = columns.iter().position(|column| is_same_name(column.name(), name));
            found.ok_or_else(|| {
                Error::invalid("column", format!("`{}` has no `{name}`", self.table_name()))
            })
        };
        let mut chosen: Vec<_> = names.iter().map(position).collect::<Result<_>>()?;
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
    /// At the first bad record, whose offset counts from 1 within the reply.
    pub fn decode(&self, reply: &[u8]) -> Result<RecordBatch> {
        if reply.len() > MAX_REPLY_BYTES {
            return Err(Error::invalid("reply", "it is larger than 1 GiB"));
        }
        let mut rows = RowsBuilder::new(self, records(reply).count())?;
        for (offset, record) in (1..).zip(records(reply)) {
            let pushed =
                record.map_err(|_| Fault::malformed()).and_then(|record| rows.push(record));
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

    /// The decoder for the table as the catalog has it now, or `None` if no column was added.
    pub(crate) fn follow(&self, current: Arc<TableDefinition>) -> Result<Option<Self>> {
        let refuse = |column: &str, change: String| Error::SchemaChange {
            table: self.table_name(),
            column: column.to_owned(),
            change,
        };
        for (position, old) in self.table.columns().iter().enumerate() {
            let new = current.columns().get(position);
            let Some(new) = new.filter(|new| is_same_name(new.name(), old.name())) else {
                return Err(refuse(old.name(), "was dropped, renamed or moved".to_owned()));
            };
            let (from, to) = (old.pixels_type(), new.pixels_type());
            if from != to {
                return Err(refuse(old.name(), format!("changed its type from {from} to {to}")));
            }
        }
        if current.key_positions() != self.table.key_positions() {
            let change = format!("is no longer the key, which is now {:?}", current.primary_key());
            return Err(refuse(&self.table.primary_key().join(", "), change));
        }
        if current.columns().len() == self.table.columns().len() {
            return Ok(None);
        }
        let decoder = Self::new(current, self.options)?.with_chosen(self.chosen.clone())?;
        Ok(Some(decoder.with_earlier_column_count(self.min_column_count)))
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
