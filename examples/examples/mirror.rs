//! Mirrors a Delta table through its change feed, going on from where the last run stopped.
//!
//! `cargo run --example mirror -- SOURCE MIRROR KEY[,KEY]`. The source must have had
//! `delta.enableChangeDataFeed` from its first version.

use anyhow::bail;
use delta_merge::{
    CHANGE_TYPE_COLUMN, COMMIT_TIMESTAMP_COLUMN, COMMIT_VERSION_COLUMN, ChangeFeed, Commit,
    FeedPosition, MergeSink, NewColumns, TableLocation, TableReader,
};
use futures::TryStreamExt;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [source, mirror, key] = &arguments[..] else { bail!("usage: SOURCE MIRROR KEY[,KEY]") };
    let source = TableLocation::parse(source)?;
    let table = TableReader::open(source.clone()).await?;
    let mut sink = MergeSink::builder(TableLocation::parse(mirror)?)
        .schema(table.schema())
        .primary_key(key.split(','))
        .op_column(CHANGE_TYPE_COLUMN)
        .ignore_columns([COMMIT_VERSION_COLUMN, COMMIT_TIMESTAMP_COLUMN])
        .new_columns(NewColumns::Add)
        .open()
        .await?;

    // The source's versions serve as offsets, so each of its commits is applied exactly once.
    let version = sink.committed_offset(table.table_id()).map_or(0, |applied| applied + 1);
    let mut feed =
        ChangeFeed::builder(source).resume_after(FeedPosition::new(version, 0)).open().await?;
    let mut rows = Vec::new();
    while let Some(batch) = feed.try_next().await? {
        rows.push(batch.rows);
        if batch.ends_commit {
            let commit = Commit::new().with_feed_rows(&std::mem::take(&mut rows))?;
            sink.commit(&commit.with_offset(table.table_id(), batch.version)).await?;
            println!("mirrored version {}", batch.version);
        }
    }
    sink.close().await?;
    Ok(())
}
