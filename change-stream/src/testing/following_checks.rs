//! What a keyed sink does when it follows its source's columns, as a test.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};

use super::spelt_rows;
use crate::{
    Batch, COLUMN_ID, ChangeBuilder, Commit, OnSchemaChange, Outcome, Run, Sink, Value, mark_whole,
    with_initial_value,
};

/// Checks a keyed sink whose table does not exist yet. `read` gives the rows that the table has.
pub async fn check_following(sink: impl Sink, read: impl AsyncFn() -> Vec<RecordBatch>) {
    use Value::{Decimal, Integer};
    let column = |id: u8, name: &str, kind| {
        Field::new(name, kind, true)
            .with_metadata(HashMap::from([(COLUMN_ID.to_owned(), id.to_string())]))
    };
    let mut columns =
        vec![column(1, "id", DataType::Int32), column(2, "price", DataType::Decimal128(5, 1))];
    let mut changes = ChangeBuilder::description(["id"]);
    changes.schema = Some(ChangeBuilder::new(columns.clone().into(), &[0]).table_schema());
    let run = Run { on_schema_change: OnSchemaChange::Follow, ..Run::default() };
    let mut writer = sink.open(&changes, &run).await.expect("the table must open");
    let mut check = async |columns: &[Field], row: &[Value], expected: &[&str], rule: &str| {
        let mut rows = ChangeBuilder::new(columns.to_vec().into(), &[0]);
        rows.upsert(row, None);
        let rows = mark_whole(rows.finish().expect("the row fits its columns"));
        let outcome = writer.commit(&Commit::new(vec![Batch::new(rows)])).await;
        assert!(
            matches!(outcome, Ok(Outcome::Committed(_))),
            "{rule}, but the commit gave {outcome:?}"
        );
        let names = Vec::from_iter(columns.iter().map(|it| it.name().as_str()));
        assert_eq!(spelt_rows(&read().await, &names), expected, "{rule}");
        let known = writer.target().source_columns.into_iter().filter(|it| !it.is_dropped);
        assert_eq!(
            Vec::from_iter(known.map(|it| it.name)),
            names,
            "the source's columns are recorded"
        );
    };
    check(&columns, &[Integer(1), Decimal(15)], &["1,1.5"], "a row is inserted").await;
    check(&columns, &[Integer(2), Decimal(25)], &["1,1.5", "2,2.5"], "a row is inserted").await;

    columns.extend(with_initial_value(column(3, "stock", DataType::Int32), &Integer(7)));
    let (row, expected) = ([Integer(2), Decimal(25), Integer(8)], ["1,1.5,7", "2,2.5,8"]);
    check(&columns, &row, &expected, "old rows get the initial value of a new column").await;

    columns = vec![
        column(1, "id", DataType::Int64),
        column(2, "price", DataType::Decimal128(9, 2)),
        column(3, "left", DataType::Int32),
    ];
    let (row, expected) = ([Integer(2), Decimal(255), Value::Unchanged], ["1,1.50,7", "2,2.55,8"]);
    check(&columns, &row, &expected, "widened and renamed columns keep their values").await;

    check(&columns[..2], &[Integer(2), Decimal(1)], &["1,1.50", "2,0.01"], "a column may go").await;
    columns[2] = column(4, "left", DataType::Int32);
    let (row, expected) = ([Integer(2), Decimal(1), Integer(9)], ["1,1.50,_", "2,0.01,9"]);
    check(&columns, &row, &expected, "a column that is added again has no old values").await;
}
