//! Scans some columns of a generated table in DataFusion.
//!
//! `cargo run -p pixels-benchdefs --features datafusion --example scan -- users 1000 uid,name`

use std::sync::Arc;

use futures::TryStreamExt;
use pixels_benchdefs::GeneratedTableFactory;
use pixels_benchdefs::datafusion::execution::SessionStateBuilder;
use pixels_benchdefs::datafusion::prelude::SessionContext;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [table, count, columns] = &arguments[..] else {
        return Err("usage: TABLE COUNT COLUMNS|*".into());
    };
    let (table, count) = (table.replace('\'', "''"), count.parse::<u64>()?);

    let state = SessionStateBuilder::new().with_default_features();
    let state =
        state.with_table_factory("GENERATED".into(), Arc::new(GeneratedTableFactory::new()));
    let context = SessionContext::from(state.build());
    context.sql(&format!("CREATE EXTERNAL TABLE t STORED AS GENERATED LOCATION '{table}' OPTIONS ('count' '{count}')")).await?;

    let mut query = context.table("t").await?;
    if columns != "*" {
        query = query.select_columns(&columns.split(',').collect::<Vec<_>>())?;
    }
    let batches = query.execute_stream().await?;
    println!(
        "rows={}",
        batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await?
    );
    Ok(())
}
