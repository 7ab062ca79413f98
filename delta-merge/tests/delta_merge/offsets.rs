//! Exactly-once by stream offsets.

use delta_merge::{Commit, Error};

use crate::support::{Table, assert_fails, changes, inserts};

#[tokio::test]
async fn offsets_survive_a_checkpoint_and_the_clean_up_of_the_log() {
    let table = Table::new();
    let sink = || table.sink().table_property("delta.logRetentionDuration", "interval 0 seconds");
    let mut first = sink().open().await.unwrap();
    first.merge(&inserts(1..=100), [("a", 100)]).await.unwrap();
    first.merge(&changes("D(60)"), [("b", 1)]).await.unwrap();
    table.upkeep().checkpoint().await.unwrap();
    assert_eq!(table.upkeep().clean_log().await.unwrap(), 2);

    let mut second = sink().open().await.unwrap();
    assert_eq!([second.committed_offset("a"), second.committed_offset("c")], [Some(100), None]);
    assert!(second.merge(&inserts(51..=100), [("a", 100)]).await.unwrap().is_replay);
    second.merge(&inserts(101..=150), [("a", 150)]).await.unwrap();
    assert_eq!(table.reader().await.row_count().await.unwrap(), 149);
}

#[tokio::test]
async fn a_commit_may_hold_several_offsets_and_no_rows() {
    let table = Table::new();
    let mut sink = table.sink().open().await.unwrap();
    let report = sink.commit(&Commit::new().with_offset("a", 0).with_offset("b", 7)).await.unwrap();
    assert_eq!((report.version, table.actions(1, "txn").await.len()), (Some(1), 2));

    sink.merge(&changes("I(1,a)"), [("a", 1), ("b", 7)]).await.unwrap();
    assert_fails(
        sink.merge(&changes("I(2,b)"), [("a", 2), ("b", 6)]).await,
        &["`b`", "after offset 7"],
    );
    assert_fails(sink.merge(&changes("I(2,b)"), [("a", u64::MAX)]).await, &["2^63"]);
    assert_eq!(table.values().await, "1,a");
}

#[tokio::test]
async fn a_stale_writer_is_fenced_until_it_refreshes() {
    let table = Table::new();
    let (mut stale, mut fresh) =
        (table.sink().open().await.unwrap(), table.sink().open().await.unwrap());
    fresh.merge(&changes("I(1,new)"), [("a", 5)]).await.unwrap();
    for offset in [3, 5, 9] {
        let error = stale.merge(&changes("I(1,stale)"), [("a", offset)]).await.unwrap_err();
        assert!(matches!(error, Error::Fenced { committed: 5, .. }) && !error.is_retryable());
    }
    assert_eq!(table.values().await, "1,new");

    stale.refresh().await.unwrap();
    assert_eq!(stale.committed_offset("a"), Some(5));
    stale.merge(&changes("I(1,later)"), [("a", 6)]).await.unwrap();
    assert_eq!(table.values().await, "1,later");
}
