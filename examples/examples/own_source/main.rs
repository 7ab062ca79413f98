//! Merges a source of your own into Delta. `lines.rs` is all of that source.
//!
//! `cargo run --example own_source -- people.txt people`. Run it again after adding lines, and it
//! applies only those. `cargo test --example own_source` checks the source.

mod lines;

use change_stream::{CancellationToken, Pipeline};
use delta_merge::{MergeSink, TableLocation};

use lines::Lines;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [file, table] = &arguments[..] else { anyhow::bail!("usage: FILE TABLE") };
    let sink = MergeSink::builder(TableLocation::parse(table)?);
    let totals = Pipeline::new(Lines(file.into()), sink).run(CancellationToken::new()).await?;
    println!("applied {} changes", totals.changes);
    Ok(())
}

#[tokio::test]
async fn the_source_keeps_the_rules() {
    use std::io::Write;

    use change_stream::testing::{check_source, ids_and_names};

    let file = tempfile::NamedTempFile::new().unwrap();
    let publish = async |rows| {
        for (id, name) in ids_and_names(&[rows]) {
            writeln!(&file, "{id},{name}").unwrap();
        }
    };
    check_source(|| Lines(file.path().into()), publish).await;
}
