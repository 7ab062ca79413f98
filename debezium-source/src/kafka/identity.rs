//! A topic's id, which tells it from an earlier topic of its name.

use std::ffi::CString;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rdkafka::ClientContext;
use rdkafka::bindings as native;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Identity {
    /// As Kafka's tools print it. Brokers before 2.8 give all topics the same.
    pub(super) id: String,
    pub(super) partition_count: usize,
}

#[expect(unsafe_code, reason = "rdkafka does not wrap DescribeTopics")]
pub(super) fn describe(
    client: &Client<impl ClientContext>,
    topic: &str,
    patience: Duration,
) -> Result<Identity, KafkaError> {
    let (name, client) = (CString::new(topic)?, client.native_ptr());
    // SAFETY: `client` is borrowed throughout. The request copies `topics`, and holds its own reference
    // to `queue`. Each object is destroyed once, after its last use.
    unsafe {
        let topics = native::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let queue = native::rd_kafka_queue_new(client);
        native::rd_kafka_DescribeTopics(client, topics, std::ptr::null(), queue);
        native::rd_kafka_TopicCollection_destroy(topics);
        let reply = native::rd_kafka_queue_poll(queue, patience.as_millis() as i32);
        native::rd_kafka_queue_destroy(queue);
        if reply.is_null() {
            return Err(KafkaError::AdminOp(Code::OperationTimedOut));
        }
        let identity = read(reply);
        native::rd_kafka_event_destroy(reply);
        identity.map_err(KafkaError::AdminOp)
    }
}

/// # Safety
///
/// `reply` must be a live event that answers `DescribeTopics`.
#[expect(unsafe_code, reason = "rdkafka does not wrap DescribeTopics")]
unsafe fn read(reply: *mut native::rd_kafka_event_t) -> Result<Identity, Code> {
    // SAFETY: every pointer here is into `reply`, and the list is read only if it has an item.
    unsafe {
        match native::rd_kafka_event_error(reply).into() {
            Code::NoError => {}
            code => return Err(code),
        }
        let (result, mut count) = (native::rd_kafka_event_DescribeTopics_result(reply), 0);
        let topics = native::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let topic = if count == 0 { return Err(Code::UnknownTopicOrPartition) } else { *topics };
        let error = native::rd_kafka_TopicDescription_error(topic);
        if !error.is_null() {
            return Err(native::rd_kafka_error_code(error).into());
        }
        native::rd_kafka_TopicDescription_partitions(topic, &mut count);
        let id = native::rd_kafka_TopicDescription_topic_id(topic);
        let halves = [
            native::rd_kafka_Uuid_most_significant_bits(id),
            native::rd_kafka_Uuid_least_significant_bits(id),
        ];
        let id = BASE64_URL_SAFE_NO_PAD.encode(halves.map(i64::to_be_bytes).as_flattened());
        Ok(Identity { id, partition_count: count })
    }
}
