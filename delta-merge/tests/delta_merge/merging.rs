//! What changes do to rows.

use delta_merge::{Commit, DeleteMode, Error};

use crate::support::{Change, Table, TestClock, assert_fails, batch, changes, inserts, parse};

const SOFT: &[&str] = &["id", "value", "_is_deleted", "_deleted_at"];

#[tokio::test]
async fn the_result_does_not_depend_on_where_batches_are_cut() {
    let all = parse("I(1,a) U(1,b) I(2,x) D(2)");
    for cuts in 0..8 {
        let mut position = 0;
        let cut_here = |_: &Change, _: &Change| {
            position += 1;
            cuts >> (position - 1) & 1 == 0
        };
        let batches: Vec<_> = all.chunk_by(cut_here).map(batch).collect();
        let (apart, together) = (Table::new(), Table::new());
        let mut sink = apart.sink().open().await.unwrap();
        for rows in &batches {
            Table::commit(&mut sink, rows.clone()).await.unwrap();
        }
        let mut sink = together.sink().open().await.unwrap();
        sink.commit(&Commit::new().with_batches(batches)).await.unwrap();
        assert_eq!(
            [apart.values().await, together.values().await],
            ["1,b", "1,b"],
            "cuts {cuts:03b}"
        );
    }
}

#[tokio::test]
async fn arrival_order_decides() {
    for (commits, expected) in [
        ("I(1,a)@9 D(1)@2 I(1,b)@1", "1,b"),
        ("U(7,a) D(8) / I(7,b)", "7,b"),
        ("I(1,a) / I(1,b) / R(1,c)", "1,c"),
        ("I(1,a) I(2,b) / U(1>3,c)", "2,b 3,c"),
        ("I(1,a) I(2,b) / U(1>2,c)", "2,c"),
        ("I(1,a) I(2,b) / I(3,c) T(_) I(2,d)", "2,d"),
    ] {
        let table = Table::new();
        Table::play(table.sink(), commits).await;
        assert_eq!(table.values().await, expected, "{commits}");
    }
}

#[tokio::test]
async fn the_report_counts_net_effects() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,a) I(2,b) I(3,c)").await;
    let rows = changes("U(1,x) U(1,y) D(2) D(9) I(4,d) U(4,e) I(5,f) D(5)");
    let report = Table::commit(&mut sink, rows).await.unwrap();
    assert_eq!((report.version, report.change_count, report.written_files), (Some(2), 8, 1));
    assert_eq!((report.inserted_rows, report.updated_rows, report.deleted_rows), (1, 1, 1));

    let report = Table::commit(&mut sink, changes("D(99)")).await.unwrap();
    assert_eq!((report.version, sink.version()), (None, 2));
}

#[tokio::test]
async fn bad_rows_are_named_and_can_be_left_out() {
    let table = Table::new();
    let mut sink = table.sink().open().await.unwrap();
    let commit =
        Commit::new().with_batches([changes("I(1,a) I(_,b)"), changes("X(3,c) D(_) I(4,d)")]);
    let Err(Error::RejectedRows(rejections)) = sink.commit(&commit).await else { panic!() };
    let found: Vec<_> = rejections.iter().map(|r| (r.row, r.column.as_str())).collect();
    assert_eq!(found, [(1, "id"), (2, "op"), (3, "id")]);
    assert_eq!(table.reader().await.version(), 0);

    let report = sink.commit(&commit.without_rows([1, 2, 3])).await.unwrap();
    assert_eq!((report.change_count, table.values().await.as_str()), (2, "1,a 4,d"));
}

#[tokio::test]
async fn a_soft_delete_keeps_the_last_values_and_its_first_time() {
    let (table, clock) = (Table::new(), TestClock::new());
    let sink = || table.sink().delete_mode(DeleteMode::Soft).clock(clock.reader());
    clock.set_millis(1000);
    Table::play(sink(), "I(1,a) / U(1,b) D(1)").await;
    assert_eq!(table.rows(SOFT).await, ["1,b,true,1970-01-01T00:00:01Z"]);

    clock.set_millis(5000);
    Table::play(sink(), "D(1)").await;
    assert_eq!(table.rows(SOFT).await, ["1,b,true,1970-01-01T00:00:01Z"]);
    Table::play(sink(), "I(1,c) / D(99)").await;
    assert_eq!(table.rows(SOFT).await, ["1,c,false,_"]);
}

#[tokio::test]
async fn old_rows_read_as_not_deleted_once_soft_deletes_are_switched_on() {
    let table = Table::new();
    Table::play(table.sink(), "I(1,a) I(2,b) / D(2)").await;
    table.sink().delete_mode(DeleteMode::Soft).open().await.unwrap();
    assert_eq!(table.rows(SOFT).await, ["1,a,false,_"]);
}

#[tokio::test]
async fn ignored_deletes_leave_their_rows() {
    let table = Table::new();
    Table::play(table.sink().delete_mode(DeleteMode::Ignore), "I(1,a) / U(1,b) D(1) / D(1)").await;
    assert_eq!(table.values().await, "1,b");
}

#[tokio::test]
async fn exactly_the_named_rows_go_from_any_page_of_any_row_group() {
    const ROWS: i64 = 600_000;
    let gone = [0, 4095, 4096, 262_143, 262_144, 300_000, ROWS - 1];
    for mode in [DeleteMode::Hard, DeleteMode::Soft] {
        let table = Table::new();
        let rows = futures::stream::iter([Ok::<_, Error>(inserts(0..ROWS))]);
        table.sink().delete_mode(mode).replace(rows).await.unwrap();
        Table::play(table.sink().delete_mode(mode), &gone.map(|id| format!("D({id})")).join(" "))
            .await;

        let columns: &[_] = if mode == DeleteMode::Soft { &["id", "_is_deleted"] } else { &["id"] };
        let rows = table.rows(columns).await;
        let live = rows.iter().filter(|row| !row.ends_with("true"));
        let mut ids: Vec<i64> =
            live.map(|row| row.trim_end_matches(",false").parse().unwrap()).collect();
        ids.sort_unstable();
        assert!(ids.into_iter().eq((0..ROWS).filter(|id| !gone.contains(id))));
        assert_eq!(
            rows.len(),
            ROWS as usize - if mode == DeleteMode::Soft { 0 } else { gone.len() }
        );
    }
}

#[tokio::test]
async fn with_vectors_a_commit_reads_only_the_log_and_writes_three_files() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,a) I(2,b) / I(3,c) I(4,d) / I(5,e) I(6,f)").await;
    table.store.take_calls();
    Table::commit(&mut sink, changes("U(1,x) D(3) U(5,y)")).await.unwrap();

    let mut calls = table.store.take_calls();
    calls.retain(|call| !call.starts_with("get table/_delta_log"));
    assert!(calls.len() == 3 && calls.iter().all(|call| call.starts_with("put")), "{calls:?}");
    assert_eq!(table.reader().await.hidden_row_count(), 3);
}

#[tokio::test]
async fn without_vectors_only_the_files_with_changed_keys_are_rewritten() {
    let table = Table::new();
    Table::play(table.sink().deletion_vectors(false), "I(1,a) I(2,b) / I(3,c) I(4,d) / D(3)").await;
    let removed = table.actions(3, "remove").await;
    assert_eq!(removed.len(), 1);
    assert_eq!(removed[0]["path"], table.actions(2, "add").await[0]["path"]);
    assert_eq!(table.reader().await.hidden_row_count(), 0);
    assert_eq!(table.values().await, "1,a 2,b 4,d");
    assert_eq!(table.actions(0, "protocol").await[0]["minReaderVersion"], 1);
}

#[tokio::test]
async fn replace_keeps_the_last_row_of_each_key_in_one_commit() {
    let table = Table::new();
    let before = Table::play(table.sink().partition_by(["day"]), "I(9,old,Mon)").await;
    let rows = ["I(1,a,Mon) I(2,b,Mon) I(1,c,Tue)", "I(2,d,Tue)"]
        .map(|text| Ok::<_, Error>(changes(text)));
    let report = table.sink().replace(futures::stream::iter(rows)).await.unwrap();
    assert_eq!((report.version, report.row_count, report.duplicate_count), (2, 2, 2));
    assert_eq!(table.values().await, "1,c 2,d");
    assert_eq!(table.reader().await.partition_columns(), ["day"]);
    assert_ne!(table.sink().open().await.unwrap().generation(), before.generation());

    let broken = futures::stream::iter([Ok(changes("I(5,e)")), Err("the file ends early")]);
    assert_fails(table.sink().replace(broken).await, &["the file ends early"]);
    assert_eq!(table.values().await, "1,c 2,d");
}
