//! The rules of [`Sink`] and [`Writer`], as a test.

use std::time::Duration;

use arrow::array::RecordBatch;
use lake_store::ErrorKind;
use tokio::time::timeout;

use super::{ids_and_names, named_rows};
use crate::{Batch, Commit, Description, OffsetConflict, Outcome, Run, Sink, Writer};

/// Which changes a table holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keeps {
    /// All of them, as a log does.
    EveryChange,
    /// The last one of each key.
    LastOfKey,
}

/// Checks a sink whose table does not exist yet. `read` gives the rows that the table has.
pub async fn check_sink(sink: impl Sink, keeps: Keeps, read: impl AsyncFn() -> Vec<RecordBatch>) {
    let (run, changes) =
        (Run::default(), Description::new(named_rows(0..0, "").schema()).with_key(["id"]));
    let missing = sink.open(&Description::default(), &run).await.err().map(|error| error.kind());
    assert_eq!(missing, Some(ErrorKind::NotFound), "there is neither a table nor a schema");
    let open = async || sink.open(&changes, &run).await.expect("the table must open");
    let holds = async |sent: &[RecordBatch], rule: &str| {
        let (mut expected, mut found) = (ids_and_names(sent), ids_and_names(&read().await));
        if keeps == Keeps::LastOfKey {
            expected.reverse();
            expected.dedup_by_key(|(id, _)| *id);
        }
        expected.sort();
        found.sort();
        assert_eq!(found, expected, "{rule}");
    };

    let (mut writer, mut sent) =
        (open().await, vec![named_rows(0..20, "first"), named_rows(10..30, "second")]);
    assert!(writer.target().offsets.is_empty(), "a new table has no offsets");
    let first = Commit::new(vec![batch(&sent[0], "a", 1), batch(&sent[1], "b", 5)]);
    assert!(has_written(&mut writer, &first).await);
    holds(&sent, "a commit applies its batches in order").await;

    let mut rival = open().await;
    assert_eq!(rival.target().offsets, first.offsets, "offsets are durable");
    assert_eq!(rival.target().table_id, writer.target().table_id, "a table keeps its id");
    assert!(!has_written(&mut rival, &first).await, "a replay is skipped");
    let stray = named_rows(0..30, "never");
    let mixed = Commit::new(vec![batch(&stray, "a", 2), batch(&stray, "b", 4)]);
    let outcome = writer.commit(&mixed).await;
    assert!(!matches!(outcome, Ok(Outcome::Committed(_))), "a partial replay is refused");

    let only_offset = Commit::new(vec![batch(&named_rows(0..0, ""), "a", 2)]);
    assert!(has_written(&mut rival, &only_offset).await, "an offset is recorded without rows");
    let fence = Outcome::Conflict(OffsetConflict::Fenced { stream: "a".into(), committed: 2 });
    let outcome = writer.commit(&Commit::new(vec![batch(&stray, "a", 3)])).await;
    assert_eq!(outcome.ok(), Some(fence), "a stream that another writer has moved is fenced");
    holds(&sent, "a commit that is skipped or refused changes nothing").await;
    writer.refresh().await.expect("the table must refresh");
    assert_eq!(writer.target().offsets.get("a"), Some(2), "a refresh takes over the offsets");

    for round in 0..10 {
        let rows = named_rows(25..35, &format!("round {round}"));
        let commit = Commit::new(vec![batch(&rows, "a", 3 + round)]);
        timeout(Duration::from_millis(round * round), writer.commit(&commit)).await.ok();
        has_written(&mut writer, &commit).await;
        sent.push(rows);
    }
    writer.close().await.expect("the writer must close");
    holds(&sent, "a commit that is dropped and passed again applies once").await;
}

fn batch(rows: &RecordBatch, stream: &str, offset: u64) -> Batch {
    Batch::new(rows.clone()).with_offset(stream, offset)
}

async fn has_written(writer: &mut Box<dyn Writer>, commit: &Commit) -> bool {
    match writer.commit(commit).await {
        Ok(Outcome::Committed(report)) => report.has_written,
        other => panic!("the commit must succeed, but gave {other:?}"),
    }
}
