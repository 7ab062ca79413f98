//! The checks that every source must pass. `examples/interop` has real events and a real broker.

use arrow::array::RecordBatch;
use async_trait::async_trait;
use change_stream::testing::{check_source, ids_and_names};
use change_stream::{BatchGroups, Description, Result, Run, Source, Target};
use debezium_source::{DebeziumFiles, DebeziumSource};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};

/// The key and the value of an insert of each row.
fn events(rows: RecordBatch) -> Vec<(Value, Value)> {
    let columns = json!([{"field": "id", "type": "int64"}, {"field": "name", "type": "string"}]);
    let schema = json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": columns}]});
    let event = |(id, name)| {
        let payload = json!({"op": "c", "after": {"id": id, "name": name}});
        (json!({"id": id}), json!({"schema": schema, "payload": payload}))
    };
    ids_and_names(&[rows]).into_iter().map(event).collect()
}

/// The first table that is found, which is looked for only when the pipeline starts.
struct FirstTable(BoxFuture<'static, Result<Vec<DebeziumSource>>>, Vec<DebeziumSource>);

#[async_trait]
impl Source for FirstTable {
    fn name(&self) -> String {
        "item".into()
    }

    async fn describe(&mut self, run: &Run) -> Result<Description> {
        self.1 = (&mut self.0).await?;
        let mut description = self.1[0].describe(run).await?;
        description.schema = self.1[0].infer_schema(run).await?;
        Ok(description)
    }

    async fn start(&mut self, target: &Target, run: &Run) -> Result<BatchGroups> {
        self.1[0].start(target, run).await
    }
}

#[tokio::test]
async fn files_keep_the_rules_of_a_source() {
    let (folder, mut lines) = (tempfile::tempdir().unwrap(), String::new());
    let open = || {
        let mut files = DebeziumFiles::new(folder.path());
        FirstTable(async move { files.new_tables().await }.boxed(), Vec::new())
    };
    let publish = async |rows| {
        for (key, value) in events(rows) {
            lines += &format!("{}\n", json!({"topic": "x.shop.item", "key": key, "value": value}));
        }
        std::fs::write(folder.path().join("events"), &lines).unwrap();
    };
    check_source(open, publish).await;
}

#[cfg(feature = "kafka")]
mod kafka {
    use debezium_source::DebeziumKafka;
    use rdkafka::ClientConfig;
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_topic_keeps_the_rules_of_a_source() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("x.shop.item", 3, 1).unwrap();
        let brokers = cluster.bootstrap_servers();
        let producer: BaseProducer =
            ClientConfig::new().set("bootstrap.servers", &brokers).create().unwrap();
        let open = || {
            let mut kafka =
                DebeziumKafka::parse(&format!("kafka://{brokers}/x.shop.item")).unwrap();
            FirstTable(async move { kafka.new_tables().await }.boxed(), Vec::new())
        };
        let publish = async |rows| {
            for (key, value) in events(rows) {
                let (key, value) = (key.to_string(), value.to_string());
                producer.send(BaseRecord::to("x.shop.item").key(&key).payload(&value)).unwrap();
            }
            producer.flush(None).unwrap();
        };
        check_source(open, publish).await;
    }
}
