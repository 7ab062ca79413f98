//! What is known of a table before its records are read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use change_stream::same_name;
use pixels_metadata::{Column, PixelsType, TableDefinition};

use super::{DecimalForm, DecodeOptions, Evidence};
use crate::{
    ColumnForm, Error, Result, change_schema,
    columns::shortest_record,
    evolution::{is_start_of, needs_own_decoder, value_counts},
};

/// Decodes the replies of one table into batches in the form of [`change_schema`].
#[derive(Clone, Debug)]
pub struct Decoder {
    pub(super) table: Arc<TableDefinition>,
    schema: SchemaRef,
    pub(super) options: DecodeOptions,
    /// Columns are only ever added at the end, so any count from this one up fits.
    pub(super) min_column_count: usize,
    /// The positions of the columns that are decoded, if not all are.
    chosen: Option<Arc<[usize]>>,
    /// The forms that the caller has declared, by column name. The last of a name counts.
    forms: Vec<(String, ColumnForm)>,
    /// The positions of the columns that are read from a delete besides its key.
    pub(super) sequence: Vec<usize>,
    /// The decoders of the earlier definitions whose records this one cannot read.
    earlier: Arc<[Decoder]>,
    /// Whether it is one of those.
    pub(crate) is_earlier: bool,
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
        Ok(Self {
            table,
            schema,
            options,
            min_column_count,
            chosen: None,
            forms,
            sequence,
            earlier: Arc::default(),
            is_earlier: false,
        })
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

    pub(crate) fn has_sequence(&self) -> bool {
        !self.sequence.is_empty()
    }

    fn position(&self, name: &str) -> Result<usize> {
        let found = self.table.columns().iter().position(|it| same_name(it.name(), name));
        found.ok_or_else(|| {
            Error::invalid("column", format!("`{}` has no `{name}`", self.table_name()))
        })
    }

    /// What is known of each column's form before any record is seen.
    pub(super) fn first_evidence(&self) -> impl Iterator<Item = Evidence> {
        let declared = |column: &Column| {
            let own = self.forms.iter().rfind(|(name, _)| same_name(name, column.name()));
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

    pub(super) fn is_chosen(&self, position: usize) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen.contains(&position))
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    pub(crate) fn table(&self) -> &Arc<TableDefinition> {
        &self.table
    }

    pub(crate) fn table_name(&self) -> String {
        format!("{}.{}", self.table.database(), self.table.name())
    }

    /// Leaves the records of the `earlier` definitions to decoders of their own, where they need one.
    pub(crate) fn with_earlier(self, earlier: &[Arc<TableDefinition>]) -> Result<Self> {
        let own = |table: &Arc<TableDefinition>| {
            let decoder = self.for_table(Arc::clone(table))?;
            Ok(Self { is_earlier: true, min_column_count: *value_counts(table).start(), ..decoder })
        };
        let earlier = earlier.iter().filter(|it| needs_own_decoder(it, &self.table)).map(own);
        Ok(Self { earlier: earlier.collect::<Result<_>>()?, ..self })
    }

    pub(crate) fn has_earlier(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// The decoder of the earlier definition that a record of `count` values has, if any.
    pub(crate) fn earlier_for(&self, count: usize) -> Option<&Self> {
        self.earlier.iter().rfind(|it| value_counts(&it.table).contains(&count))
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
            if decoder.position(column).is_err() {
                // The decoder of an earlier definition may need it.
                decoder.forms.push((column.clone(), *form));
            } else {
                decoder = decoder.clone().with_column_form(column, *form).unwrap_or(decoder);
            }
        }
        let has_grown = is_start_of(&self.table, &decoder.table, |_, _| false);
        let earlier_count = if has_grown { self.min_column_count } else { usize::MAX };
        Ok(decoder.with_chosen(chosen)?.with_earlier_column_count(earlier_count))
    }
}
