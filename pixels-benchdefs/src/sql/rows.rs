//! The tables that can be generated.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, Int32Array, StringArray},
    datatypes::{DataType, Field, FieldRef, Schema, SchemaRef},
};
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};

use crate::{Benchmark, Error, RowGenerator};

#[derive(Clone, Debug)]
pub(super) enum Rows {
    Users,
    Benchmark(Arc<RowGenerator>),
}

impl Rows {
    pub(super) fn named(name: &str, seed: u64) -> Result<Self> {
        match name.rsplit_once('.') {
            _ if name.eq_ignore_ascii_case("users") => Ok(Self::Users),
            Some((benchmark, table)) => {
                let benchmark = Benchmark::load(benchmark).map_err(external)?;
                Ok(Self::Benchmark(
                    RowGenerator::new(benchmark.find_table(table).map_err(external)?, seed).into(),
                ))
            }
            None => plan_err!(
                "there is no generated table `{name}`; give `users`, or one such as `hybench.transfer`"
            ),
        }
    }

    pub(super) fn schema(&self) -> SchemaRef {
        match self {
            Self::Users => Arc::new(Schema::new(vec![
                Field::new("uid", DataType::Int32, false),
                Field::new("name", DataType::Utf8, false),
                Field::new("password", DataType::Utf8, false),
            ])),
            Self::Benchmark(generator) => generator.schema(),
        }
    }

    /// How many rows the key can tell apart.
    pub(super) fn capacity(&self) -> u64 {
        match self {
            Self::Users => i32::MAX as u64,
            Self::Benchmark(generator) => generator.capacity(),
        }
    }

    /// The positions of the `declared` columns, or of all if none is.
    pub(super) fn positions(&self, declared: &Schema) -> Result<Vec<usize>> {
        let schema = self.schema();
        let position = |wanted: &FieldRef| {
            let (name, fields) = (wanted.name(), schema.fields());
            let at = fields
                .iter()
                .position(|field| field.name().eq_ignore_ascii_case(name))
                .ok_or_else(|| {
                    let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
                    plan_datafusion_err!(
                        "there is no column `{name}`; the table has {}",
                        names.join(", ")
                    )
                })?;
            match (fields[at].data_type(), wanted.data_type()) {
                (DataType::Timestamp(..), DataType::Timestamp(..)) => Ok(at),
                (own, wanted) if own == wanted || (own.is_string() && wanted.is_string()) => Ok(at),
                (own, wanted) => plan_err!("column `{name}` is {own}, not {wanted}"),
            }
        };
        match declared.fields().len() {
            0 => Ok((0..schema.fields().len()).collect()),
            _ => declared.fields().iter().map(position).collect(),
        }
    }

    /// The `columns` of the rows with these numbers, counted from 0.
    pub(super) fn build(&self, rows: Range<u64>, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let uids = || rows.clone().map(|row| row as i32 + 1);
        let of_users = |column: &usize| -> ArrayRef {
            match column {
                0 => Arc::new(Int32Array::from_iter_values(uids())),
                1 => {
                    Arc::new(StringArray::from_iter_values(uids().map(|uid| format!("name_{uid}"))))
                }
                _ => {
                    Arc::new(StringArray::from_iter_values(uids().map(|uid| format!("pass_{uid}"))))
                }
            }
        };
        match self {
            Self::Users => Ok(columns.iter().map(of_users).collect()),
            Self::Benchmark(generator) => {
                let rows: Vec<_> = rows.clone().collect();
                columns
                    .iter()
                    .map(|&column| generator.column(column, &rows, None).map_err(external))
                    .collect()
            }
        }
    }
}

fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
