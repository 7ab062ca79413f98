//! Tests of the public API.

mod buckets;
mod cache;
mod client;
mod definitions;

use std::sync::Arc;

use pixels_metadata::{Column, PixelsType, TableDefinition};

fn table(name: &str) -> Arc<TableDefinition> {
    let columns = vec![
        Column::new("region", PixelsType::String),
        Column::new("price", "decimal(10,2)".parse().unwrap()),
        Column::new("id", PixelsType::BigInt),
    ];
    Arc::new(TableDefinition::new("shop", name, columns, ["id", "region"]).unwrap())
}
