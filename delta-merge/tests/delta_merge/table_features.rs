//! Column mapping, row tracking and clustering: what they put in files and in the log.

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use delta_merge::{Commit, DeleteMode};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::{Table, assert_fails, changes, inserts, typed};

async fn file_rows(table: &Table, add: &Value) -> RecordBatch {
    let content = table.get(add["path"].as_str().unwrap()).await;
    let reader = ParquetRecordBatchReaderBuilder::try_new(content).unwrap();
    let schema = reader.schema().clone();
    reader.build().unwrap().next().unwrap().unwrap().with_schema(schema).unwrap()
}

#[tokio::test]
async fn files_statistics_and_partitions_go_by_stored_names() {
    const COLUMNS: &str = "`a,b` bigint, `the day` string, home struct<`zip code`: int>";
    for mode in ["name", "id"] {
        let table = Table::new();
        let sink = table.any_sink().primary_key(["a,b"]).partition_by(["the day"]);
        let sink = sink.table_property("delta.columnMapping.mode", mode);
        let sink = sink.table_property("delta.dataSkippingStatsColumns", "home.`zip code`");
        Table::fill(sink, COLUMNS, json!([[1, "Mon", {"zip code": 7}]])).await;
        table.upkeep().checkpoint().await.unwrap();
        assert_eq!(table.dump().await, "a,b,the day,home | 1,Mon,{zip code: 7}");
        assert_eq!(table.reader().await.primary_key().unwrap(), ["a,b"]);

        let metadata = table.latest("metaData").await;
        assert_eq!(metadata["configuration"]["delta.columnMapping.maxColumnId"], "4");
        let schema: Value =
            serde_json::from_str(metadata["schemaString"].as_str().unwrap()).unwrap();
        let stored = |field: &Value| {
            field["metadata"]["delta.columnMapping.physicalName"].as_str().unwrap().to_owned()
        };
        let [key, day, home] = [0, 1, 2].map(|at| stored(&schema["fields"][at]));
        let zip = stored(&schema["fields"][2]["type"]["fields"][0]);
        let add = table.latest("add").await;
        assert_eq!(add["partitionValues"], json!({day: "Mon"}));
        let statistics: Value = serde_json::from_str(add["stats"].as_str().unwrap()).unwrap();
        assert_eq!(statistics["minValues"], json!({&home: {zip: 7}}));
        let file = file_rows(&table, &add).await.schema();
        let ids: Vec<_> = file
            .fields()
            .iter()
            .map(|it| (it.name(), &*it.metadata()["PARQUET:field_id"]))
            .collect();
        assert_eq!(ids, [(&key, "1"), (&home, "3")]);
    }
}

#[tokio::test]
async fn mapping_can_be_switched_on_but_not_off() {
    let table = Table::new();
    Table::play(table.sink(), "I(1,a) I(2,b)").await;
    let with_mode = |mode| table.sink().table_property("delta.columnMapping.mode", mode);
    assert_fails(with_mode("id").open().await, &["from `none` to `name`"]);
    Table::play(with_mode("name"), "U(2,c)").await;
    assert_fails(with_mode("none").open().await, &["from `none` to `name`"]);
    assert_eq!(table.values().await, "1,a 2,c");
}

/// By key, the id and the commit version of its row, worked out from the log as the protocol says.
async fn row_ids(table: &Table) -> BTreeMap<i64, (i64, i64)> {
    let reader = table.reader().await;
    let hidden = ["RowId", "RowCommitVersion"].map(|kind| {
        &reader.properties()[&format!("delta.rowTracking.materialized{kind}ColumnName")]
    });
    let (mut files, mut ids) = (BTreeMap::new(), BTreeMap::new());
    for version in 0..=reader.version() {
        for remove in table.actions(version, "remove").await {
            files.remove(&remove["path"].to_string());
        }
        files.extend(
            table.actions(version, "add").await.into_iter().map(|it| (it["path"].to_string(), it)),
        );
    }
    for add in files.values() {
        assert!(add.get("deletionVector").is_none(), "optimize first");
        let rows = file_rows(table, add).await;
        let stored = |name: &str, row| {
            rows.column_by_name(name)?.as_primitive::<Int64Type>().iter().nth(row)?
        };
        for row in 0..rows.num_rows() {
            let id =
                stored(hidden[0], row).unwrap_or(add["baseRowId"].as_i64().unwrap() + row as i64);
            let version = stored(hidden[1], row).or(add["defaultRowCommitVersion"].as_i64());
            ids.insert(stored("id", row).unwrap(), (id, version.unwrap()));
        }
    }
    ids
}

#[tokio::test]
async fn a_row_keeps_its_id_through_updates_compaction_and_rivals() {
    for (has_vectors, mode) in
        [(true, DeleteMode::Hard), (false, DeleteMode::Hard), (true, DeleteMode::Soft)]
    {
        let table = Table::new();
        let sink = || table.sink().deletion_vectors(has_vectors).delete_mode(mode);
        Table::commit(&mut sink().open().await.unwrap(), inserts(0..40)).await.unwrap();
        let mut tracking =
            sink().table_property("delta.enableRowTracking", "true").open().await.unwrap();
        let before = row_ids(&table).await;
        assert_eq!(before[&7], (7, 2));

        let mut rival = sink().open().await.unwrap();
        Table::commit(&mut rival, changes("U(7,rival) I(50,rival)")).await.unwrap();
        let staged = Commit::new().with_batches([changes("U(7,ours) U(8,ours) D(9) I(51,ours)")]);
        let staged = tracking.stager().stage(staged).await;
        assert_eq!(tracking.commit_staged(staged).await.unwrap().version, Some(4));
        table.upkeep().optimize().await.unwrap();
        let last = Table::commit(&mut tracking, changes("U(10,late) U(50,late)")).await.unwrap();
        table.upkeep().optimize().await.unwrap();

        let mut after = row_ids(&table).await;
        let last = last.version.unwrap() as i64;
        assert_eq!(after.remove(&9), (mode == DeleteMode::Soft).then_some((9, 4)));
        assert_eq!([7, 8, 10].map(|key| after.remove(&key).unwrap()), [(7, 4), (8, 4), (10, last)]);
        let (of_rival, ours) = (after.remove(&50).unwrap(), after.remove(&51).unwrap());
        assert!(40 <= of_rival.0 && of_rival.0 < ours.0, "{of_rival:?} {ours:?}");
        assert!(after.len() == 36 && after.iter().all(|(key, ids)| before[key] == *ids));
    }
}

#[tokio::test]
async fn no_row_id_is_given_twice_after_checkpoints_and_restarts() {
    let table = Table::new();
    for key in 0..5 {
        let sink = table.sink().table_property("delta.enableRowTracking", "true");
        Table::commit(&mut sink.open().await.unwrap(), inserts([key * 2, key * 2 + 1]))
            .await
            .unwrap();
        table.upkeep().checkpoint().await.unwrap();
    }
    let ids: Vec<_> = row_ids(&table).await.into_values().map(|(id, _)| id).collect();
    assert_eq!(ids, Vec::from_iter(0..10));
    Table::play(table.sink(), "D(0)").await;
    assert_eq!(table.latest("add").await["baseRowId"], 0);
    assert_eq!(table.latest("remove").await["defaultRowCommitVersion"], 1);
}

#[tokio::test]
async fn clustering_columns_get_statistics_and_clustered_files_keep_their_mark() {
    const COLUMNS: &str = "id bigint, home struct<zip: int>";
    let table = Table::new();
    let sink = table.any_sink().table_property("delta.dataSkippingNumIndexedCols", "0");
    let mut sink = Table::fill(sink, COLUMNS, json!([[1, {"zip": 5}], [2, {"zip": 6}]])).await;
    table.redefine(&["clustering", "domainMetadata"], |_, _| {}).await;
    let mut clustered = table.latest("add").await;
    clustered["clusteringProvider"] = "liquid".into();
    let columns = json!({"clusteringColumns": [["home", "zip"]]}).to_string();
    let domain = json!({"domain": "delta.clustering", "configuration": columns, "removed": false});
    table.append_entry([json!({"domainMetadata": domain}), json!({"add": clustered})]).await;

    for zip in [8, 9] {
        let report =
            Table::commit(&mut sink, typed(COLUMNS, json!([[2, {"zip": zip}]]))).await.unwrap();
        let adds = table.actions(report.version.unwrap(), "add").await;
        assert!(adds[0]["stats"].as_str().unwrap().contains(&format!(r#""home":{{"zip":{zip}}}"#)));
        assert!(adds[1..].iter().all(|it| it["clusteringProvider"] == "liquid"));
        table.upkeep().checkpoint().await.unwrap();
        sink = table.any_sink().open().await.unwrap();
    }
    let dropping = delta_merge::Alteration::new().drop("home");
    assert_fails(table.upkeep().alter(&dropping).await, &["clustering column"]);
    let partitioning =
        table.sink_of("id bigint, home struct<zip: int>, day int").partition_by(["day"]);
    assert_fails(
        partitioning.replace(futures::stream::empty::<delta_merge::Result<_>>()).await,
        &["clustered"],
    );
}

#[tokio::test]
async fn materialized_partition_columns_come_last_in_files() {
    let table = Table::new();
    let mut sink = Table::play(table.sink().partition_by(["value"]), "I(1,a)").await;
    table.redefine(&["materializePartitionColumns"], |_, _| {}).await;
    Table::commit(&mut sink, changes("I(2,b)")).await.unwrap();
    let add = table.latest("add").await;
    let file = file_rows(&table, &add).await.schema();
    assert_eq!(
        Vec::from_iter(file.fields().iter().map(|it| it.name())),
        ["id", "day", "seq", "value"]
    );
    assert!(!add["stats"].as_str().unwrap().contains("value\""));
    assert_eq!(table.values().await, "1,a 2,b");
}
