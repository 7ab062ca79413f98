//! A table that follows its source's columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use change_stream::{COLUMN_ID, mark_whole};
use delta_merge::{
    Alteration, ChangeFeed, Commit, Error, MergeSink, MergeSinkBuilder, OnSchemaChange,
};
use futures::TryStreamExt;
use rand::Rng;
use serde_json::{Value, json};

use crate::support::{Fault, Table, assert_fails, random, render, seeds, sorted, typed};

fn following(table: &Table) -> MergeSinkBuilder {
    table.any_sink().on_schema_change(OnSchemaChange::Follow)
}

async fn send(
    sink: &mut MergeSink,
    columns: &str,
    rows: Value,
) -> delta_merge::Result<Vec<String>> {
    Ok(Table::commit(sink, mark_whole(typed(columns, rows))).await?.schema_changes)
}

#[tokio::test]
async fn wider_keys_land_with_the_first_rows_and_the_feed_shows_only_those() {
    let table = Table::new();
    let sink = following(&table).table_property("delta.enableChangeDataFeed", "true");
    let mut sink = Table::fill(sink, "id int, price decimal(6,2)", json!([[1, 1], [2, 2]])).await;
    let (wider, rows) = ("id bigint, price decimal(6,3)", json!([[5_000_000_000_i64, 0.125]]));
    let mut stopping = table.any_sink().open().await.unwrap();
    assert_fails(send(&mut stopping, wider, rows.clone()).await, &["`id`", "long in the source"]);

    let notes = send(&mut sink, wider, rows).await.unwrap();
    assert_eq!(notes, ["widened `id` to long", "widened `price` to decimal(7,3)"]);
    assert_eq!((sink.version(), table.actions(2, "remove").await.len()), (2, 1));
    assert!(table.actions(2, "protocol").await.is_empty());
    send(&mut sink, wider, json!([[2, 3]])).await.unwrap();
    assert_eq!(table.dump().await, "id,price | 1,1.000 | 2,3.000 | 5000000000,0.125");
    let feed = ChangeFeed::builder(table.location()).starting_version(2).ending_version(2);
    let feed: Vec<_> = feed.open().await.unwrap().map_ok(|it| it.rows).try_collect().await.unwrap();
    assert_eq!(render(&feed, &["id", "_change_type"]), ["5000000000,insert"]);
    assert_fails(send(&mut sink, "id bigint, price string", json!([[1, "x"]])).await, &["`price`"]);
}

#[tokio::test]
async fn columns_and_fields_are_added_in_their_place_and_null_is_allowed_once_it_comes() {
    let table = Table::new();
    let columns = "id int, name string not null, visits array<struct<day: int>>";
    let mut sink = Table::fill(following(&table), columns, json!([[1, "a", [{"day": 1}]]])).await;
    let columns =
        "id int, `first name` string, name string, visits array<struct<kind: string, day: bigint>>";
    send(&mut sink, columns, json!([[2, "x", "b", [{"kind": "k", "day": 2}]]])).await.unwrap();
    assert!(!sink.schema().field(2).is_nullable());
    assert_eq!(send(&mut sink, columns, json!([[3]])).await.unwrap(), ["allowed NULL in `name`"]);
    assert_eq!(
        table.dump().await,
        "id,first name,name,visits | 1,_,a,[{kind: _, day: 1}] | 2,x,b,[{kind: k, day: 2}] | 3,_,_,_"
    );
    let renamed = columns.replace("kind", "sort");
    assert_fails(
        send(&mut sink, &renamed, json!([[4]])).await,
        &["`visits.element.kind`", "rename"],
    );
}

#[tokio::test]
async fn a_dropped_column_keeps_its_values_and_makes_way_for_a_new_one_of_its_name() {
    let table = Table::new();
    let mut sink =
        Table::fill(following(&table), "id int, a int, b int not null", json!([[1, 1, 1]])).await;
    let notes = send(&mut sink, "id int, a int", json!([[1, 2], [2, 2]])).await.unwrap();
    assert!(notes[0].contains("keeps the column"), "{notes:?}");
    send(&mut sink, "id int, a int, c int", json!([[3, 3, 3]])).await.unwrap();
    assert_eq!(table.dump().await, "id,a,c,b | 1,2,_,1 | 2,2,_,_ | 3,3,3,_");
    assert_eq!(table.latest("protocol").await["readerFeatures"], json!(["deletionVectors"]));

    send(&mut sink, "c int, id int, a int, b string", json!([[4, 4, 4, "new"]])).await.unwrap();
    assert_eq!(
        table.dump().await,
        "c,id,a,b,b_dropped | 3,3,3,_,_ | 4,4,4,new,_ | _,1,2,_,1 | _,2,2,_,_"
    );
}

#[tokio::test]
async fn a_rename_is_never_guessed_and_either_answer_settles_it() {
    for (answer, expected) in [
        (Alteration::new().rename("a", "b"), "id,b | 1,1 | 2,2"),
        (Alteration::new().add_sql("b int").unwrap(), "id,a,b | 1,1,_ | 2,_,2"),
        (Alteration::new().add_sql("b int").unwrap().drop("a"), "id,b | 1,_ | 2,2"),
    ] {
        let table = Table::new();
        let mut sink = Table::fill(following(&table), "id int, a int", json!([[1, 1]])).await;
        let refused = send(&mut sink, "id int, b int", json!([[2, 2]])).await;
        assert!(
            matches!(refused, Err(Error::MaybeRenamed { old, new }) if old == "a" && new == "b")
        );
        assert_eq!(table.upkeep().alter(&answer).await.unwrap().version, 2);
        send(&mut sink, "id int, b int", json!([[2, 2]])).await.unwrap();
        assert_eq!(table.dump().await, expected);
    }
}

#[tokio::test]
async fn a_new_column_does_not_take_over_one_that_the_user_renamed() {
    let table = Table::new();
    let mut sink =
        following(&table).schema(typed("id int, a int", json!([])).schema()).open().await.unwrap();
    send(&mut sink, "id int, a int", json!([[1, 1]])).await.unwrap();
    table.upkeep().alter(&Alteration::new().rename("a", "b")).await.unwrap();
    send(&mut sink, "id int, a int", json!([[2, 2]])).await.unwrap();
    assert_fails(
        send(&mut sink, "id int, a int, b int", json!([[3, 3, 9]])).await,
        &["`b`", "already"],
    );
    assert_eq!(table.dump().await, "id,b | 1,1 | 2,2");
}

#[tokio::test]
async fn the_first_version_of_the_column_history_opens_and_a_newer_one_is_refused() {
    const SAMPLE: &str = r#"{"formatVersion":1,"formerNames":{"was":"a"},"source":[{"column":"id","name":"id","id":"1"},{"column":"a","name":"was"},{"column":"b","name":"b","isDropped":true}]}"#;
    let table = Table::new();
    Table::fill(table.any_sink(), "id int, a int, b int", json!([[1, 1, 1]])).await;
    let sink = following(&table).table_property("delta.columnMapping.mode", "name");
    let mut sink = sink.table_property("deltaMerge.columnHistory", SAMPLE).open().await.unwrap();
    send(&mut sink, "id int, was int, b int", json!([[1, 2, 3]])).await.unwrap();
    assert_eq!(table.dump().await, "id,a,b,b_dropped | 1,2,3,1");

    let newer = SAMPLE.replace("Version\":1", "Version\":2");
    table
        .redefine(&[], |_, properties| properties["deltaMerge.columnHistory"] = newer.into())
        .await;
    assert_fails(following(&table).open().await, &["deltaMerge.columnHistory", "upgrade"]);
    assert_eq!(table.rows(&["a"]).await, ["2"]);
}

const TYPES: [&str; 4] = ["smallint", "int", "bigint", "decimal(24,0)"];

/// A source that tells its columns' ids. The column with the id 0 is its key.
#[derive(Clone)]
struct Source {
    /// Each column's id, name and place among [`TYPES`].
    columns: Vec<(usize, String, usize)>,
    next_id: usize,
    /// By key, the value of each column by its id.
    rows: BTreeMap<i64, BTreeMap<usize, i64>>,
}

impl Source {
    fn change_columns(&mut self, random: &mut impl Rng) {
        // Few names, so that they come back.
        let name = ["a", "b", "c", "d e", "f"][random.random_range(0..5)].to_owned();
        let holder = self.columns.iter().position(|it| it.1 == name);
        let [at, other] = [(); 2].map(|()| random.random_range(0..self.columns.len()));
        match (random.random_range(0..6), holder) {
            (0 | 1, None) => {
                self.columns.insert(at, (self.next_id, name, 0));
                self.next_id += 1;
            }
            (2, _) if self.columns[at].0 != 0 => drop(self.columns.remove(at)),
            (3, None) => self.columns[at].1 = name,
            (3, Some(holder)) if self.columns[at].0 != 0 && self.columns[holder].0 != 0 => {
                self.columns[holder].1 = std::mem::replace(&mut self.columns[at].1, name);
            }
            (4, _) => self.columns[at].2 = (self.columns[at].2 + 1).min(TYPES.len() - 1),
            _ => self.columns.swap(at, other),
        }
    }

    fn next_batch(&mut self, random: &mut impl Rng) -> RecordBatch {
        let mut rows = Vec::new();
        for _ in 0..random.random_range(1..5) {
            let (key, is_delete) = (random.random_range(0..12), random.random_ratio(1, 5));
            let mut value = |&(id, _, width): &(usize, String, usize)| match id {
                0 => (id, key),
                _ => (id, random.random_range(0..100) << [0, 20, 40, 50][width]),
            };
            let values: Vec<_> = self.columns.iter().map(&mut value).collect();
            let op = json!(if is_delete { "d" } else { "u" });
            rows.push(Value::from_iter(values.iter().map(|it| json!(it.1)).chain([op])));
            self.rows.insert(key, values.into_iter().collect());
            self.rows.retain(|&other, _| !(is_delete && other == key));
        }
        let columns: String =
            self.columns.iter().map(|it| format!("`{}` {}, ", it.1, TYPES[it.2])).collect();
        let (schema, columns, _) = typed(&format!("{columns}op string"), rows.into()).into_parts();
        let mut fields: Vec<Field> = schema.fields().iter().map(|it| it.as_ref().clone()).collect();
        for (field, (id, ..)) in fields.iter_mut().zip(&self.columns) {
            field.metadata_mut().insert(COLUMN_ID.to_owned(), id.to_string());
        }
        mark_whole(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).unwrap())
    }

    async fn assert_mirrored_by(&self, table: &Table) {
        let names: Vec<_> = self.columns.iter().map(|it| it.1.as_str()).collect();
        let schema = table.reader().await.schema();
        let order = names.iter().map(|name| schema.index_of(name).unwrap());
        assert!(order.is_sorted(), "{names:?} in {schema:#?}");
        let spell = |row: &BTreeMap<usize, i64>| {
            let values =
                self.columns.iter().map(|it| row.get(&it.0).map_or("_".into(), i64::to_string));
            values.collect::<Vec<_>>().join(",")
        };
        assert_eq!(table.rows(&names).await, sorted(self.rows.values().map(spell).collect()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn random_changes_to_columns_and_rows_survive_kills_restarts_and_upkeep() {
    for seed in seeds(16) {
        let (mut random, table) = (random(seed), Table::new());
        let properties = [
            "enableDeletionVectors",
            "enableTypeWidening",
            "enableRowTracking",
            "enableChangeDataFeed",
        ];
        let creating = properties.iter().enumerate().fold(
            table.sink_of("id smallint"),
            |sink, (bit, name)| {
                sink.table_property(format!("delta.{name}"), (seed >> bit & 1 == 1).to_string())
            },
        );
        creating.open().await.unwrap();
        let open = || following(&table).primary_key([""; 0]).op_column("op").upkeep(true).open();
        let mut source =
            Source { columns: vec![(0, "id".into(), 0)], next_id: 1, rows: BTreeMap::new() };
        let mut sink = open().await.unwrap();
        for offset in 1..=25 {
            let mut commit = Commit::new().with_offset("source", offset);
            for _ in 0..random.random_range(1..3) {
                // The table learns the ids from the first batch.
                for _ in 0..random.random_range(0..offset.min(3)) {
                    source.change_columns(&mut random);
                }
                commit = commit.with_batches([source.next_batch(&mut random)]);
            }
            if random.random_ratio(1, 3) {
                let (fatal, fault) = (
                    random.random_range(0..8),
                    [Fault::Before, Fault::After][offset as usize % 2].clone(),
                );
                table.store.script(move |number, _| {
                    (number >= fatal)
                        .then(|| if number == fatal { fault.clone() } else { Fault::Before })
                });
                sink.commit(&commit).await.ok();
                drop(sink);
                table.store.script(|_, _| None);
                sink = open().await.unwrap();
            }
            sink.commit(&commit).await.unwrap();
            match random.random_range(0..8) {
                0 => drop(table.upkeep().optimize().await.unwrap()),
                1 => drop(table.upkeep().checkpoint().await.unwrap()),
                _ => {}
            }
            source.assert_mirrored_by(&table).await;
        }
        sink.close().await.unwrap();
    }
}
