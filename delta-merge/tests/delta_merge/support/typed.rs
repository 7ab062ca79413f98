//! Tables and batches of any columns, spelt in SQL and JSON.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::json::ReaderBuilder;
use delta_merge::{MergeSink, MergeSinkBuilder, parse_schema};
use serde_json::{Value, json};

use super::Table;

/// `rows` is a list of objects, or of lists with a value for each column.
pub(crate) fn typed(columns: &str, rows: Value) -> RecordBatch {
    let schema = Arc::new(parse_schema(columns).unwrap());
    let as_object = |row: &Value| match row {
        Value::Array(values) => {
            schema.fields().iter().map(|it| it.name().clone()).zip(values.clone()).collect()
        }
        object => object.clone(),
    };
    let rows: Vec<Value> = rows.as_array().unwrap().iter().map(as_object).collect();
    let mut decoder =
        ReaderBuilder::new(schema.clone()).with_batch_size(1 << 20).build_decoder().unwrap();
    decoder.serialize(&rows).unwrap();
    decoder.flush().unwrap().unwrap_or(RecordBatch::new_empty(schema))
}

impl Table {
    /// A sink that leaves the columns to the table, and has no upkeep.
    pub(crate) fn any_sink(&self) -> MergeSinkBuilder {
        MergeSink::builder(self.location()).primary_key(["id"]).upkeep(false)
    }

    pub(crate) fn sink_of(&self, columns: &str) -> MergeSinkBuilder {
        self.any_sink().schema(Arc::new(parse_schema(columns).unwrap())).map_columns_if_needed(true)
    }

    /// Creates the table with these rows.
    pub(crate) async fn fill(sink: MergeSinkBuilder, columns: &str, rows: Value) -> MergeSink {
        let sink = sink.schema(Arc::new(parse_schema(columns).unwrap()));
        let mut sink = sink.open().await.unwrap();
        Self::commit(&mut sink, typed(columns, rows)).await.unwrap();
        sink
    }

    /// The names of the columns, and then each row.
    pub(crate) async fn dump(&self) -> String {
        let schema = self.reader().await.schema();
        let names: Vec<_> = schema.fields().iter().map(|it| it.name().as_str()).collect();
        format!("{} | {}", names.join(","), self.rows(&names).await.join(" | "))
    }

    /// The newest action of one kind.
    pub(crate) async fn latest(&self, kind: &str) -> Value {
        for version in (0..=self.reader().await.version()).rev() {
            if let Some(action) = self.actions(version, kind).await.pop() {
                return action;
            }
        }
        panic!("the log has no {kind}");
    }

    /// Commits as another engine would, adding writer `features`. `edit` gets the columns and the properties.
    pub(crate) async fn redefine(
        &self,
        features: &[&str],
        edit: impl FnOnce(&mut Value, &mut Value),
    ) {
        let (mut protocol, mut metadata) =
            (self.latest("protocol").await, self.latest("metaData").await);
        protocol["writerFeatures"]
            .as_array_mut()
            .unwrap()
            .extend(features.iter().map(|it| json!(it)));
        let mut schema: Value =
            serde_json::from_str(metadata["schemaString"].as_str().unwrap()).unwrap();
        edit(&mut schema["fields"], &mut metadata["configuration"]);
        metadata["schemaString"] = schema.to_string().into();
        self.append_entry([json!({"protocol": protocol}), json!({"metaData": metadata})]).await;
    }
}
