//! Brings a table's columns in line with those of a batch, as far as the sink's options allow.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use change_stream::{SOURCE_TYPE, column_id, initial_value, is_whole, same_name};
use iceberg::spec::{
    ListType, MapType, NestedField, PrimitiveType, Schema, StructType, TableMetadata, Type,
};

use super::binding::bind;
use super::column_record::{ColumnRecord, Recorded};
use crate::data::{Fill, check_distinct, position_of};
use crate::format::new_field;
use crate::options::Options;
use crate::{Error, Result};

/// The columns of a table, as they are being changed.
pub(super) struct Evolution<'a> {
    table: &'a TableMetadata,
    options: &'a Options,
    fields: Vec<NestedField>,
    last_id: i32,
    /// For the new columns in which old rows need a value.
    pub(super) fills: Vec<(i32, Fill)>,
}

impl<'a> Evolution<'a> {
    pub(super) fn of(table: &'a TableMetadata, options: &'a Options) -> Self {
        let fields = table
            .current_schema()
            .as_struct()
            .fields()
            .iter()
            .map(|it| it.as_ref().clone())
            .collect();
        Self { table, options, fields, last_id: table.last_column_id(), fills: Vec::new() }
    }

    /// Makes room for the columns of `source`, and gives the id of the column that each goes into.
    pub(super) fn follow(
        &mut self,
        source: &ArrowSchema,
        record: &mut ColumnRecord,
    ) -> Result<Vec<Option<i32>>> {
        check_distinct(source.fields())?;
        let (given, follows) = (source.fields(), self.options.follows());
        let mut bound = bind(self.table, self.options, record, given);
        // A column with no type has no value to lose.
        let is_new = |at: &usize| {
            bound[*at].is_none()
                && self.options.is_data_column(given[*at].name())
                && !given[*at].data_type().is_null()
        };
        let new = Vec::from_iter((0..given.len()).filter(is_new));
        let missing =
            Vec::from_iter(record.present().filter(|it| !bound.contains(&Some(it.field))).cloned());
        if let Some(&first) = new.first().filter(|_| follows) {
            self.check_not_renamed(&given[first], &bound, record)?;
        }
        for (field, id) in given.iter().zip(&mut bound) {
            let Some(id) = id else { continue };
            let was_renamed = record.present().any(|it| {
                it.id.is_some() && it.id.as_ref() == column_id(field) && it.name != *field.name()
            });
            *id = self.fit_column(*id, field, follows && was_renamed)?;
        }
        // A worker that is behind lacks the columns that the others have just added.
        let is_whole = is_whole(source) && !self.options.is_shared;
        if follows && is_whole {
            missing.iter().for_each(|it| self.drop_column(it.field));
        }
        for at in new {
            let column =
                new_field(&given[at].as_ref().clone().with_nullable(true), &mut self.last_id)?;
            self.fills
                .extend(initial_value(&given[at]).map(|value| (column.id, Fill::Value(value))));
            bound[at] = Some(column.id);
            self.fields.push(column);
        }
        if is_whole && (follows || given.iter().any(|it| it.metadata().contains_key(SOURCE_TYPE))) {
            let present = given.iter().zip(&bound).filter_map(|(field, id)| {
                let (name, source_type) =
                    (field.name().clone(), field.metadata().get(SOURCE_TYPE).cloned());
                Some(Recorded {
                    field: (*id)?,
                    name,
                    id: column_id(field).cloned(),
                    source_type,
                    is_dropped: false,
                })
            });
            let earlier = record
                .source
                .iter()
                .filter(|it| it.is_dropped && !bound.contains(&Some(it.field)))
                .cloned();
            record.source = present
                .chain(earlier.chain(missing).map(|it| Recorded { is_dropped: true, ..it }))
                .collect();
        }
        Ok(bound)
    }

    /// Without ids, a column that goes while another comes may be one that was renamed.
    fn check_not_renamed(
        &self,
        new: &Field,
        bound: &[Option<i32>],
        record: &ColumnRecord,
    ) -> Result<()> {
        let may_be_renamed =
            |field: &&NestedField| match record.present().find(|it| it.field == field.id) {
                _ if bound.contains(&Some(field.id)) => false,
                Some(known) => known.id.is_none() || column_id(new).is_none(),
                None => {
                    record.source.is_empty()
                        && !self.options.insert_only_columns.contains(&field.name)
                }
            };
        let Some(old) = self.fields.iter().find(may_be_renamed) else { return Ok(()) };
        let problem = format!(
            "is new, and may be `{}` renamed; rename that column in the table or add this one, with any engine, and start again",
            old.name
        );
        Err(Error::column(new.name(), problem))
    }

    /// Gives the column's id from now on.
    fn fit_column(&mut self, id: i32, source: &Field, is_renamed: bool) -> Result<i32> {
        let Some(at) = self.fields.iter().position(|it| it.id == id) else { return Ok(id) };
        let mut column = self.fitted(&self.fields[at].clone(), source.data_type())?;
        if is_renamed {
            column.name = source.name().clone();
        }
        // Iceberg cannot change a decimal's scale, so a new column takes the old one's place and values.
        let has_default = column.initial_default.is_some() || column.write_default.is_some();
        if let Some(wider) =
            self.wider(&column, source.data_type()).filter(|_| !has_default && !self.is_pinned(id))
        {
            self.last_id += 1;
            column = NestedField {
                doc: column.doc,
                ..NestedField::new(
                    self.last_id,
                    column.name,
                    Type::Primitive(wider),
                    column.required,
                )
            };
            self.fills.push((column.id, Fill::Column(id)));
        }
        self.fields[at] = column;
        Ok(self.fields[at].id)
    }

    /// With the fields that `source` adds, and the wider types that old files can be read as.
    fn fitted(&mut self, own: &NestedField, source: &DataType) -> Result<NestedField> {
        let mut part =
            |own: &NestedField, source: &Field| self.fitted(own, source.data_type()).map(Arc::new);
        let kind = match (&*own.field_type, source) {
            (Type::Struct(nested), DataType::Struct(given)) => {
                let fit = |it: &Arc<NestedField>| {
                    position_of(given, &it.name).map_or(Ok(it.clone()), |at| part(it, &given[at]))
                };
                let mut fields: Vec<_> = nested.fields().iter().map(fit).collect::<Result<_>>()?;
                for field in given
                    .iter()
                    .filter(|it| !nested.fields().iter().any(|own| same_name(&own.name, it.name())))
                {
                    fields.push(Arc::new(new_field(
                        &field.as_ref().clone().with_nullable(true),
                        &mut self.last_id,
                    )?));
                }
                Type::Struct(StructType::new(fields))
            }
            (
                Type::List(list),
                DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _),
            ) => Type::List(ListType::new(part(&list.element_field, item)?)),
            (Type::Map(map), DataType::Map(entries, _))
                if let DataType::Struct(pair) = entries.data_type()
                    && let [_, value] = &pair[..] =>
            {
                Type::Map(MapType::new(map.key_field.clone(), part(&map.value_field, value)?))
            }
            (Type::Primitive(old), _)
                if let Some(new) = self.wider(own, source)
                    && is_promotion(old, &new) =>
            {
                Type::Primitive(new)
            }
            (other, _) => other.clone(),
        };
        Ok(NestedField { field_type: Box::new(kind), ..own.clone() })
    }

    /// A type that holds the values of both, if `own` does not and the sink may widen it.
    fn wider(&self, own: &NestedField, source: &DataType) -> Option<PrimitiveType> {
        use PrimitiveType::*;
        let given = new_field(&Field::new("", source.clone(), true), &mut 0)
            .ok()
            .filter(|_| self.options.follows())?;
        let own = own.field_type.as_primitive_type()?;
        let digits = |kind: &PrimitiveType| match *kind {
            Int => Some((10, 0)),
            Long => Some((19, 0)),
            Decimal { precision, scale } => Some((precision.checked_sub(scale)?, scale)),
            _ => None,
        };
        let wider = match (own, given.field_type.as_primitive_type()?) {
            (Int, Long) => Long,
            (Float, Double) => Double,
            (_, given @ Decimal { .. }) => {
                let ((own_whole, own_scale), (whole, scale)) = digits(own).zip(digits(given))?;
                let (whole, scale) = (whole.max(own_whole), scale.max(own_scale));
                (whole + scale <= 38 && (whole, scale) != (own_whole, own_scale))
                    .then_some(Decimal { precision: whole + scale, scale })?
            }
            _ => return None,
        };
        Some(wider)
    }

    /// Whether the table is keyed, ordered or partitioned by the column, which must then keep its id.
    fn is_pinned(&self, id: i32) -> bool {
        self.options.key.iter().chain(&self.options.sequence).any(|it| *it == id)
            || self.table.current_schema().identifier_field_ids().any(|it| it == id)
            || self
                .table
                .partition_specs_iter()
                .flat_map(|it| it.fields())
                .any(|it| it.source_id == id)
            || self.table.sort_orders_iter().flat_map(|it| &it.fields).any(|it| it.source_id == id)
    }

    fn drop_column(&mut self, id: i32) {
        match self.is_pinned(id) {
            true => self.allow_null(id),
            false => self.fields.retain(|it| it.id != id),
        }
    }

    pub(super) fn allow_null(&mut self, id: i32) {
        let is_key = self
            .options
            .key
            .iter()
            .copied()
            .chain(self.table.current_schema().identifier_field_ids())
            .any(|it| it == id);
        self.fields.iter_mut().filter(|it| it.id == id).for_each(|it| it.required &= is_key);
    }

    /// The new schema, if anything has changed.
    pub(super) fn schema(&self) -> Result<Option<Schema>> {
        let current = self.table.current_schema();
        if self.fields.iter().eq(current.as_struct().fields().iter().map(AsRef::as_ref)) {
            return Ok(None);
        }
        let builder = || {
            Schema::builder()
                .with_fields(self.fields.iter().cloned().map(Arc::new))
                .with_identifier_field_ids(current.identifier_field_ids())
        };
        let unusable =
            |cause| Error::data(format!("the table cannot take the source's columns: {cause}"));
        let schemas = || self.table.schemas_iter();
        // Catalogs give a schema that the table has had before its old id.
        let same = schemas().find(|it| {
            builder().with_schema_id(it.schema_id()).build().is_ok_and(|new| new == ***it)
        });
        let id = same
            .map_or(schemas().map(|it| it.schema_id()).max().unwrap_or(0) + 1, |it| it.schema_id());
        builder().with_schema_id(id).build().map(Some).map_err(unusable)
    }
}

fn is_promotion(old: &PrimitiveType, new: &PrimitiveType) -> bool {
    match (old, new) {
        (PrimitiveType::Decimal { scale: old, .. }, PrimitiveType::Decimal { scale: new, .. }) => {
            old == new
        }
        (_, new) => !matches!(new, PrimitiveType::Decimal { .. }),
    }
}
