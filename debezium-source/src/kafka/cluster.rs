//! The settings of Kafka's clients, and the questions that all tables put to the brokers.

use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use change_stream::{Error, ErrorKind, Result};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::identity::{Identity, describe};
use super::registry::Registry;

pub(super) const REPLY_TIME: Duration = Duration::from_secs(10);
/// A fetch is unpacked at once, and events with schemas are this many times larger then.
const COMPRESSION_RATIO: usize = 16;
const START_OPTION: &str = "auto.offset.reset";
/// Another value for one of these would lose changes, or take in some that were never committed.
const FIXED_OPTIONS: [(&str, &str); 6] = [
    (START_OPTION, "error"),
    ("isolation.level", "read_committed"),
    ("enable.partition.eof", "true"),
    // A follower's end may be before the leader's.
    ("client.rack", ""),
    ("enable.auto.commit", "false"),
    ("allow.auto.create.topics", "false"),
];
const DEFAULT_OPTIONS: [(&str, &str); 5] = [
    // librdkafka needs a group, though no offset is stored under it.
    ("group.id", "pixels-delta"),
    ("client.id", "pixels-delta"),
    ("check.crcs", "true"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "250"),
];

pub(super) type Client = BaseConsumer<Complaints>;

pub(super) struct Cluster {
    config: ClientConfig,
    /// It fetches no records, so no question waits behind a fetch.
    asker: Client,
    pub(super) registry: Option<Registry>,
    /// Whether a new table may start at records that are not the topic's first.
    pub(super) may_start_late: bool,
    /// How many tables share the memory for reading ahead.
    pub(super) table_count: AtomicUsize,
}

/// Keeps the reason of a client's last failure, which its calls report only as a timeout.
#[derive(Default)]
pub(super) struct Complaints(Mutex<Option<(Option<Code>, String)>>);

impl ConsumerContext for Complaints {}

impl ClientContext for Complaints {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        if code != Some(Code::AllBrokersDown) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
                Some((code, reason.to_owned()));
        }
    }
}

impl Cluster {
    pub(super) fn new(
        brokers: &str,
        options: &[(String, String)],
        registry: Option<Registry>,
    ) -> Result<Self> {
        let (mut config, mut may_start_late) = (ClientConfig::new(), false);
        for (key, value) in
            [("bootstrap.servers", brokers)].iter().chain(&DEFAULT_OPTIONS).chain(&FIXED_OPTIONS)
        {
            config.set(*key, *value);
        }
        for (key, value) in options {
            match FIXED_OPTIONS.iter().find(|it| it.0 == key.trim_start_matches("topic.")) {
                Some((START_OPTION, _)) if value == "earliest" => may_start_late = true,
                Some((_, fixed)) if value != fixed => {
                    let problem = format!(
                        "the Kafka option `{key}` cannot be `{value}`, as the mirror would not be exact"
                    );
                    return Err(Error::new(ErrorKind::Invalid, problem));
                }
                _ => _ = config.set(key, value),
            }
        }
        Ok(Self {
            asker: create(&config)?,
            config,
            registry,
            may_start_late,
            table_count: AtomicUsize::new(0),
        })
    }

    /// One that reads ahead by about `queue_bytes` in each partition.
    pub(super) fn new_client(&self, queue_bytes: usize) -> Result<Client> {
        let mut config = self.config.clone();
        for (option, value) in [
            ("queued.max.messages.kbytes", queue_bytes >> 10),
            ("max.partition.fetch.bytes", queue_bytes / COMPRESSION_RATIO),
        ] {
            if config.get(option).is_none() {
                config.set(option, value.max(1).to_string());
            }
        }
        create(&config)
    }

    pub(super) fn topic_names(&self) -> Result<Vec<String>> {
        let metadata = self.answer(self.asker.fetch_metadata(None, REPLY_TIME))?;
        Ok(metadata.topics().iter().map(|it| it.name().to_owned()).collect())
    }

    pub(super) fn identity(&self, topic: &str) -> Result<Identity> {
        let identity = describe(self.asker.client(), topic, REPLY_TIME);
        self.answer(identity).map_err(|error| error.context(format!("topic `{topic}`")))
    }

    /// The offset at that `edge` of each partition. The end is that of the finished transactions.
    pub(super) fn offsets(
        &self,
        topic: &str,
        partition_count: usize,
        edge: Offset,
    ) -> Result<Vec<i64>> {
        let list = list_of(topic, vec![edge; partition_count])?;
        let found = self.answer(self.asker.offsets_for_times(list, REPLY_TIME))?;
        let offset_of = |partition: usize| match found
            .find_partition(topic, partition as i32)
            .map(|it| (it.error(), it.offset()))
        {
            Some((Ok(()), Offset::Offset(offset))) => Ok(offset),
            Some((Err(error), _)) => Err(failure(&error)),
            _ => Err(Error::new(
                ErrorKind::Unavailable,
                format!("partition {partition} of `{topic}` has no leader"),
            )),
        };
        (0..partition_count).map(offset_of).collect()
    }

    fn answer<T>(&self, outcome: Result<T, KafkaError>) -> Result<T> {
        let complaint = complaint_of(&self.asker);
        outcome.map_err(|error| match complaint {
            Some(complaint) if failure(&error).kind() == ErrorKind::Unavailable => complaint,
            _ => failure(&error),
        })
    }
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Cluster({:?})", self.config.get("bootstrap.servers"))
    }
}

fn create(config: &ClientConfig) -> Result<Client> {
    let problem = match config.create_with_context(Complaints::default()) {
        Ok(client) => return Ok(client),
        // Its own message has the value, which may be a password.
        Err(KafkaError::ClientConfig(_, reason, key, _)) => {
            format!("the Kafka option `{key}`: {reason}")
        }
        Err(other) => other.to_string(),
    };
    Err(Error::new(ErrorKind::Invalid, problem))
}

/// Works off the client's log and errors, and gives the last of those.
pub(super) fn complaint_of(client: &Client) -> Option<Error> {
    while client.poll(Duration::from_micros(100)).is_some() {}
    let (code, reason) =
        client.context().0.lock().unwrap_or_else(PoisonError::into_inner).take()?;
    Some(Error::new(kind_of(code), format!("cannot reach Kafka: {reason}")))
}

pub(super) fn list_of(topic: &str, offsets: Vec<Offset>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in (0..).zip(offsets) {
        list.add_partition_offset(topic, partition, offset).map_err(|it| failure(&it))?;
    }
    Ok(list)
}

pub(super) fn failure(error: &KafkaError) -> Error {
    let code = match error {
        KafkaError::AdminOp(code) => Some(*code),
        other => other.rdkafka_error_code(),
    };
    Error::new(
        kind_of(code),
        format!("Kafka: {}", code.map_or(error.to_string(), |it| it.to_string())),
    )
}

fn kind_of(code: Option<Code>) -> ErrorKind {
    match code {
        Some(
            Code::Authentication
            | Code::SaslAuthenticationFailed
            | Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::SSL
            | Code::NotImplemented,
        ) => ErrorKind::Invalid,
        Some(Code::BadMessage | Code::BadCompression | Code::LogTruncation) => ErrorKind::BadData,
        _ => ErrorKind::Unavailable,
    }
}
