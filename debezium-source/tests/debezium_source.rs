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
    use rdkafka::bindings::{rd_kafka_handle_mock_cluster, rd_kafka_mock_cluster_t};
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

    use super::*;

    /// Only a controller describes topics, and librdkafka's mock starts with none.
    #[expect(unsafe_code, reason = "rdkafka does not wrap this")]
    fn elect_controller(owner: &BaseProducer) {
        unsafe extern "C" {
            fn rd_kafka_mock_set_controller_id(cluster: *mut rd_kafka_mock_cluster_t, broker: i32);
        }
        // SAFETY: the cluster lives as long as its owner.
        unsafe {
            rd_kafka_mock_set_controller_id(
                rd_kafka_handle_mock_cluster(owner.client().native_ptr()),
                1,
            )
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_topic_keeps_the_rules_of_a_source() {
        let producer: BaseProducer =
            ClientConfig::new().set("test.mock.num.brokers", "1").create().unwrap();
        let cluster = producer.client().mock_cluster().unwrap();
        cluster.create_topic("x.shop.item", 3, 1).unwrap();
        elect_controller(&producer);
        let brokers = cluster.bootstrap_servers();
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
