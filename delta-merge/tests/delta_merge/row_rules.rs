//! Constraints, generated columns, defaults and identity columns.

use delta_merge::{Alteration, Commit, DeleteMode, Error, MergeSink, parse_type};
use serde_json::{Value, json};

use crate::support::{Table, assert_fails, changes, typed};

async fn with_check(table: &Table, condition: &str) {
    let edit = |_: &mut Value, properties: &mut Value| {
        properties["delta.constraints.sane"] = condition.into()
    };
    table.redefine(&["checkConstraints"], edit).await;
}

async fn rejected_rows(sink: &mut MergeSink, commit: &Commit) -> Vec<usize> {
    match sink.commit(commit).await {
        Err(Error::RejectedRows(rejections)) => rejections.iter().map(|it| it.row).collect(),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_row_that_breaks_a_constraint_is_named_also_if_it_keeps_the_value_at_fault() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,a,Mon) I(2,b,Mon) I(3,c,Mon)").await;
    with_check(&table, "value <> day").await;
    assert_fails(Table::commit(&mut sink, changes("I(4,x,x)")).await, &["`sane`", "value <> day"]);

    // NULL breaks it too, and so does a change that a later one overwrites.
    let commit = Commit::new().with_batches([changes("D(3) I(5,e) U(2,x,x) U(2,x,y) U(1,=,a)")]);
    assert_eq!(rejected_rows(&mut sink, &commit).await, [1, 2]);
    let commit = commit.without_rows([1, 2]);
    assert_eq!(rejected_rows(&mut sink, &commit).await, [4]);
    sink.commit(&commit.without_rows([4])).await.unwrap();
    assert_eq!(table.values().await, "1,a 2,x");
}

#[tokio::test]
async fn a_soft_delete_can_break_a_constraint() {
    let table = Table::new();
    let mut sink =
        Table::play(table.sink().delete_mode(DeleteMode::Soft), "I(1,keep) I(2,b)").await;
    with_check(&table, "NOT (_is_deleted AND value = 'keep')").await;
    assert_eq!(
        rejected_rows(&mut sink, &Commit::new().with_batches([changes("D(2) D(1)")])).await,
        [1]
    );
}

#[tokio::test]
async fn a_soft_delete_brings_what_is_generated_from_its_sequence_value_up_to_date() {
    let table = Table::new();
    let sink = table.sink().delete_mode(DeleteMode::Soft).sequence_columns(["seq"]);
    let mut sink = Table::play(sink, "I(1,a,1)@1").await;
    let generation = |columns: &mut Value, _: &mut Value| {
        columns[2]["metadata"]["delta.generationExpression"] = "CAST(seq AS STRING)".into()
    };
    table.redefine(&["generatedColumns"], generation).await;
    Table::commit(&mut sink, changes("D(1)@5 I(2,b)@6 D(2)@7")).await.unwrap();
    assert_eq!(table.rows(&["id", "day", "_is_deleted"]).await, ["1,5,true", "2,7,true"]);
}

#[tokio::test]
async fn only_the_rows_that_fail_to_compute_are_rejected() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,1)").await;
    let invariant =
        json!({"expression": {"expression": "value = 'none' OR CAST(value AS INT) > 0"}});
    table
        .redefine(&[], |columns, _| {
            columns[1]["metadata"]["delta.invariants"] = invariant.to_string().into()
        })
        .await;
    let commit = Commit::new().with_batches([changes("I(2,none) I(3,x) I(4,4) I(5,0) I(6,none)")]);
    assert_eq!(rejected_rows(&mut sink, &commit).await, [1, 3]);
}

#[tokio::test]
async fn an_expression_that_cannot_be_computed_is_refused_at_open() {
    let long = vec!["id"; 3000].join(" + ");
    for (condition, word) in [
        ("value RLIKE 'a+'", "RLIKE"),
        ("md5(value) <> ''", "`md5`"),
        ("id + INTERVAL 1 DAY > 0", "INTERVAL"),
        ("value > 1.5", "mixing string and decimal"),
        ("value = 'it''s'", "doubled quote"),
        ("nope > 0", "`nope`"),
        ("id >", "Expected"),
        (&long, "4096"),
        (&long[..2002], "64 levels"),
    ] {
        let table = Table::new();
        Table::play(table.sink(), "I(1,a) / I(2,b)").await;
        with_check(&table, condition).await;
        assert_fails(table.sink().open().await, &["checkConstraints", "`sane`", word]);
        assert_eq!(table.upkeep().optimize().await.unwrap().removed_files, 2);
    }
}

#[tokio::test]
async fn a_generated_column_follows_the_values_that_a_row_ends_with() {
    const ALL: &str = "id bigint, at timestamp, n int, day date, twice int";
    let table = Table::new();
    table.sink_of(ALL).partition_by(["day"]).open().await.unwrap();
    let edit = |columns: &mut Value, _: &mut Value| {
        columns[3]["metadata"]["delta.generationExpression"] = "CAST(at AS DATE)".into();
        columns[4]["metadata"]["delta.generationExpression"] = "n * 2 + hour(at)".into();
    };
    table.redefine(&["generatedColumns"], edit).await;
    let sink = table.any_sink().table_property("deltaMerge.partitionTimeZone", "Asia/Tokyo");
    let rows = json!([[1, "2024-01-01T20:00:00Z", 1], [2, null, 2]]);
    let mut sink = Table::fill(sink, "id bigint, at timestamp, n int", rows).await;
    Table::commit(&mut sink, typed("id bigint, n int", json!([[1, 10]]))).await.unwrap();
    assert_eq!(table.rows(&["id", "day", "twice"]).await, ["1,2024-01-02,25", "2,_,_"]);

    let given = |day| typed(ALL, json!([[3, "2024-03-01T00:00:00Z", 0, day, 9]]));
    assert_fails(
        Table::commit(&mut sink, given("2024-03-02")).await,
        &["`day`", "gives `2024-03-01`"],
    );
    Table::commit(&mut sink, given("2024-03-01")).await.unwrap();
    let overflowing = typed("id bigint, n int", json!([[1, i32::MAX]]));
    assert_fails(Table::commit(&mut sink, overflowing).await, &["`twice`", "verflow"]);
}

#[tokio::test]
async fn a_default_is_for_a_new_row_whose_batch_lacks_the_column() {
    const ALL: &str = "id bigint, state string, n int not null";
    let table = Table::new();
    let mut sink = Table::fill(table.any_sink(), ALL, json!([[1, "old", 1]])).await;
    let edit = |columns: &mut Value, _: &mut Value| {
        columns[1]["metadata"]["CURRENT_DEFAULT"] = "'new'".into();
        columns[2]["metadata"]["CURRENT_DEFAULT"] = "40 + 2".into();
    };
    table.redefine(&["allowColumnDefaults"], edit).await;
    sink.refresh().await.unwrap();
    Table::commit(&mut sink, typed("id bigint", json!([[1], [2]]))).await.unwrap();
    Table::commit(&mut sink, typed(ALL, json!([[3, null, 3]]))).await.unwrap();
    assert_eq!(table.dump().await, "id,state,n | 1,old,1 | 2,new,42 | 3,_,3");

    table
        .redefine(&[], |columns, _| columns[1]["metadata"]["CURRENT_DEFAULT"] = "uuid()".into())
        .await;
    table.sink_of(ALL).open().await.unwrap();
    assert_fails(table.sink_of("id bigint").open().await, &["`state`", "`uuid`"]);
}

async fn with_identity(takes_values: bool) -> Table {
    let table = Table::new();
    table.sink_of("id bigint, serial bigint, name string").open().await.unwrap();
    let identity = json!({
        "delta.identity.start": 100,
        "delta.identity.step": -10,
        "delta.identity.allowExplicitInsert": takes_values,
    });
    table.redefine(&["identityColumns"], |columns, _| columns[1]["metadata"] = identity).await;
    table
}

#[tokio::test]
async fn an_identity_column_numbers_new_rows_once_beside_a_rival() {
    const SENT: &str = "id bigint, name string";
    let table = with_identity(false).await;
    assert_fails(table.sink_of("id bigint, serial bigint").open().await, &["`serial`", "ALWAYS"]);
    let mut late = table.any_sink().open().await.unwrap();
    Table::fill(table.any_sink(), SENT, json!([[1, "a"], [2, "b"]])).await;
    Table::commit(&mut late, typed(SENT, json!([[2, "c"], [3, "d"]]))).await.unwrap();
    assert_eq!(table.dump().await, "id,serial,name | 1,100,a | 2,90,c | 3,80,d");

    let rows = futures::stream::iter([Ok::<_, Error>(typed(SENT, json!([[7, "x"], [8, "y"]])))]);
    table.sink_of(SENT).replace(rows).await.unwrap();
    Table::fill(table.any_sink(), SENT, json!([[9, "z"]])).await;
    assert_eq!(table.dump().await, "id,serial,name | 7,70,x | 8,60,y | 9,50,z");
}

#[tokio::test]
async fn an_identity_column_takes_the_sources_values_where_it_may() {
    const SENT: &str = "id bigint, serial bigint";
    let table = with_identity(true).await;
    let mut sink = Table::fill(table.any_sink(), SENT, json!([[1, 5]])).await;
    assert_fails(Table::commit(&mut sink, typed(SENT, json!([[2, null]]))).await, &["identity"]);
    assert_eq!(table.dump().await, "id,serial,name | 1,5,_");
    let widening = Alteration::new().widen("serial", parse_type("decimal(20,0)").unwrap());
    assert_fails(table.upkeep().alter(&widening).await, &["identity"]);
}

#[tokio::test]
async fn a_replacement_is_generated_and_checked_too() {
    const SENT: &str = "id bigint, name string";
    let table = Table::new();
    let sink = table.sink_of("id bigint, initial string, name string").partition_by(["initial"]);
    sink.table_property("delta.columnMapping.mode", "name").open().await.unwrap();
    let generation = |columns: &mut Value, _: &mut Value| {
        columns[1]["metadata"]["delta.generationExpression"] = "upper(substr(name, 1, 1))".into();
    };
    table.redefine(&["generatedColumns"], generation).await;
    with_check(&table, "initial < 'X'").await;
    let replace = |rows| {
        table.sink_of(SENT).replace(futures::stream::iter([Ok::<_, Error>(typed(SENT, rows))]))
    };
    assert_fails(replace(json!([[1, "ada"], [2, "zoe"]])).await, &["row 1", "`sane`"]);
    assert_fails(replace(json!([[1, ""]])).await, &["empty string"]);
    replace(json!([[1, "ada"]])).await.unwrap();
    assert_eq!(table.dump().await, "id,initial,name | 1,A,ada");
}
