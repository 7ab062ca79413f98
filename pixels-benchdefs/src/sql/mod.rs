//! Generated rows as DataFusion tables.

mod exec;
mod rows;

use std::{collections::HashMap, ops::RangeInclusive, sync::Arc};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::{
    catalog::{Session, TableProvider, TableProviderFactory},
    common::{Result, Statistics, plan_datafusion_err, plan_err},
    logical_expr::{CreateExternalTable, Expr, TableType},
    physical_plan::ExecutionPlan,
};

use exec::GeneratedExec;
use rows::Rows;

const MAX_SLICES: u64 = 10_000;

/// Makes tables `STORED AS GENERATED`.
///
/// The `LOCATION` is `users`, or a benchmark and its table such as `hybench.transfer`. `users` has
/// `uid`, from 1, `name` and `password`. A list of columns picks those.
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `count` | The number of rows | required |
/// | `slices` | The number of partitions | 1 |
/// | `seed` | The same seed gives the same rows | 1 |
///
/// A scan builds only the columns and rows that its query asks for.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GeneratedTableFactory;

impl GeneratedTableFactory {
    /// A factory.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl TableProviderFactory for GeneratedTableFactory {
    async fn create(
        &self,
        _: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let [name] = &command.locations[..] else { return plan_err!("give one LOCATION") };
        // DataFusion adds the prefix.
        let mut options: HashMap<_, _> = command
            .options
            .iter()
            .map(|(name, value)| (name.trim_start_matches("format."), value.as_str()))
            .collect();
        let rows =
            Rows::named(name, take_number(&mut options, "seed", 0..=u64::MAX)?.unwrap_or(1))?;
        let count = take_number(&mut options, "count", 0..=rows.capacity())?;
        let slices = take_number(&mut options, "slices", 1..=MAX_SLICES)?.unwrap_or(1);
        if let Some(option) = options.keys().min() {
            return plan_err!("GENERATED has no option `{option}`; it has count, slices and seed");
        }
        let count = count.ok_or_else(|| plan_datafusion_err!("the option `count` is required"))?;
        let columns = rows.positions(command.schema.as_arrow())?;
        Ok(Arc::new(GeneratedTable {
            scan: GeneratedExec::new(name.clone(), rows, columns, count, slices)?,
        }))
    }
}

fn take_number(
    options: &mut HashMap<&str, &str>,
    name: &str,
    range: RangeInclusive<u64>,
) -> Result<Option<u64>> {
    let parse = |value: &str| {
        value.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            let (least, most) = (range.start(), range.end());
            plan_datafusion_err!("invalid value `{value}` for the option `{name}`; give a whole number from {least} to {most}")
        })
    };
    options.remove(name).map(parse).transpose()
}

#[derive(Debug)]
struct GeneratedTable {
    /// Of every row and column.
    scan: GeneratedExec,
}

#[async_trait]
impl TableProvider for GeneratedTable {
    fn schema(&self) -> SchemaRef {
        self.scan.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        self.scan.size(None).ok()
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(self.scan.narrowed(projection, limit)?))
    }
}
