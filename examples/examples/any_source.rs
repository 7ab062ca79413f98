//! Feeds the merge sink from something that is not Pixels: two partitions of a message queue.
//!
//! Run `cargo run --example any_source -- stock` twice. The second run finds the offsets in the
//! table and has nothing to do.

use std::sync::Arc;

use anyhow::Context;
use delta_merge::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use delta_merge::arrow::util::pretty::print_batches;
use delta_merge::{Commit, MergeSink, TableLocation, TableReader};
use futures::TryStreamExt;

/// An operation as Debezium spells it, an item, and how many are in stock.
type Message = (&'static str, &'static str, Option<i32>);

const PARTITIONS: [(&str, &[Message]); 2] = [
    ("stock-0", &[("c", "bolt", Some(90)), ("u", "bolt", Some(75))]),
    ("stock-1", &[("c", "nut", Some(40)), ("c", "rivet", Some(8)), ("d", "nut", None)]),
];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let location = TableLocation::parse(&std::env::args().nth(1).context("usage: TABLE")?)?;
    let mut sink = MergeSink::builder(location.clone())
        .schema(to_batch(&[])?.schema())
        .primary_key(["item"])
        .op_column("op")
        .open()
        .await?;

    let mut commit = Commit::new();
    for (partition, messages) in PARTITIONS {
        let applied = sink.committed_offset(partition).unwrap_or(0) as usize;
        commit = commit
            .with_batches([to_batch(&messages[applied..])?])
            .with_offset(partition, messages.len() as u64);
    }
    println!("applied {} changes", sink.commit(&commit).await?.change_count);
    sink.close().await?;

    let rows: Vec<_> = TableReader::open(location).await?.scan().try_collect().await?;
    Ok(print_batches(&rows)?)
}

fn to_batch(messages: &[Message]) -> anyhow::Result<RecordBatch> {
    let operations: ArrayRef =
        Arc::new(StringArray::from_iter_values(messages.iter().map(|m| m.0)));
    let items: ArrayRef = Arc::new(StringArray::from_iter_values(messages.iter().map(|m| m.1)));
    let counts: ArrayRef = Arc::new(Int32Array::from_iter(messages.iter().map(|m| m.2)));
    let columns = [("op", operations, false), ("item", items, false), ("count", counts, true)];
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
