//! Commits that a pipeline's writer merges a piece at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use change_stream::{Batch, Commit, Description, Outcome, Run, Sink};
use delta_merge::MemoryBudget;

use crate::support::{Model, Shape, Table, batch, changes, random, seeds};

/// `rows` with an ignored column that makes them fill a piece.
fn padded(rows: &RecordBatch) -> Batch {
    let padding = "x".repeat((1 << 20) / rows.num_rows());
    let padding: ArrayRef = Arc::new(StringArray::from(vec![padding; rows.num_rows()]));
    let names = rows.schema_ref().fields().iter().map(|it| it.name().as_str()).chain(["padding"]);
    let columns = rows.columns().iter().cloned().chain([padding]);
    let rows = RecordBatch::try_from_iter(names.zip(columns)).unwrap();
    Batch::on_demand(move || futures::stream::iter([Ok(rows.clone())]))
}

#[tokio::test(flavor = "multi_thread")]
async fn pieces_land_as_one_version_beside_another_writer() {
    for seed in seeds(24) {
        let (mut random, table, shape) = (random(seed), Table::new(), Shape::number(seed));
        let sink = shape
            .sink(&table)
            .ignore_columns(["padding"])
            .memory_budget(MemoryBudget::new(12 << 20));
        let mut writer = Sink::open(&sink, &Description::default(), &Run::default()).await.unwrap();
        let (mut model, mut other) = (Model::new(shape), shape.sink(&table).open().await.unwrap());
        for offset in 1..=3 {
            other.commit(&delta_merge::Commit::new().with_offset("other", offset)).await.unwrap();
            let piece =
                |_| padded(&batch(&model.advance(&mut random, 15, 20))).with_offset("own", offset);
            let commit = Commit::new((0..5).map(piece).collect());
            for is_new in [true, false] {
                let outcome = writer.commit(&commit).await.unwrap();
                assert!(matches!(outcome, Outcome::Committed(it) if it.has_written == is_new));
            }
            assert_eq!(table.reader().await.version(), offset * 2, "seed {seed}");
            assert_eq!(table.rows(model.columns()).await, model.rows(), "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_rejected_row_is_numbered_through_all_pieces_and_nothing_lands() {
    let table = Table::new();
    let sink = table.sink().ignore_columns(["padding"]).memory_budget(MemoryBudget::new(12 << 20));
    let mut writer = Sink::open(&sink, &Description::default(), &Run::default()).await.unwrap();
    let pieces = ["I(1,a)", "I(2,b)", "I(3,c)", "X(4,d)", "I(5,e)"].map(|it| padded(&changes(it)));
    let mut commit = Commit::new(pieces.to_vec());
    let Outcome::Rejected(rejections) = writer.commit(&commit).await.unwrap() else { panic!() };
    assert_eq!((rejections[0].row, table.reader().await.version()), (3, 0));
    commit.skipped_rows.insert(3);
    assert!(
        matches!(writer.commit(&commit).await.unwrap(), Outcome::Committed(it) if it.changes == 4)
    );
    assert_eq!(table.rows(&["id"]).await, ["1", "2", "3", "5"]);
}

#[tokio::test]
async fn a_value_is_kept_from_a_row_that_another_writer_has_just_added() {
    let table = Table::new();
    let sink = table.sink().ignore_columns(["padding"]).memory_budget(MemoryBudget::new(12 << 20));
    let mut writer = Sink::open(&sink, &Description::default(), &Run::default()).await.unwrap();
    table
        .sink()
        .open()
        .await
        .unwrap()
        .commit(&delta_merge::Commit::new().with_batches([changes("I(3,theirs)")]))
        .await
        .unwrap();
    let pieces = ["I(1,a)", "I(2,b)", "U(3,=)", "I(4,d)", "I(5,e)"].map(|it| padded(&changes(it)));
    let outcome = writer.commit(&Commit::new(pieces.to_vec())).await.unwrap();
    assert!(matches!(outcome, Outcome::Committed(_)), "{outcome:?}");
    assert_eq!(table.rows(&["id", "value"]).await, ["1,a", "2,b", "3,theirs", "4,d", "5,e"]);
}
