//! Finds the topics that have a table's events.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use change_stream::{
    CancellationToken, Error, ErrorKind, IntoSource, Result, Source, TableFinder, TableName,
    async_trait,
};
use futures::{StreamExt, TryStreamExt, stream};
use rdkafka::Offset;
use regex::Regex;

use super::cluster::{Cluster, REPLY_TIME};
use super::partitions::{PROBE_BYTES, Partitions};
use super::reader::Brokers;
use super::registry::Registry;
use crate::decoder::Refusal;
use crate::source::blocking;
use crate::topics::{Topic, Topics};
use crate::{DebeziumSource, Form};

const CONCURRENT_PROBES: usize = 8;
/// A topic is judged by so many records at most.
const MOST_PROBED_RECORDS: usize = 100_000;
/// After so many heartbeats or the like, a topic is taken to have no table.
const ROWLESS_RECORDS: usize = 1000;

/// The topics of a Kafka cluster that Debezium writes to.
///
/// A table records the next offset of each partition in its commits, and Kafka stores none.
#[derive(Clone)]
pub struct DebeziumKafka {
    brokers: String,
    pattern: Regex,
    options: Vec<(String, String)>,
    registry: Option<String>,
    cluster: Option<Arc<Cluster>>,
    topics: Topics,
    /// Of the topics that have shown no row: where they ended then, or `None` if they never will show one.
    undecided: HashMap<String, Option<Vec<i64>>>,
    has_looked: bool,
    waits_out_bad_records: bool,
}

/// What a topic's first records tell.
enum Finding {
    Nothing,
    /// It has heartbeats, or news of transactions or schemas.
    NoTable,
    Table(Topic, Vec<i64>),
    /// Its records cannot be read. Has the partitions' end offsets if later records may be readable.
    Unreadable(Error, Option<Vec<i64>>),
}

impl DebeziumKafka {
    /// Reads `kafka://host:port/topics`, where commas separate several brokers. `topics` is one topic's
    /// name, or a regular expression for the whole name. It connects to nothing yet.
    pub fn parse(url: &str) -> Result<Self> {
        let invalid = |problem: String| Error::new(ErrorKind::Invalid, problem);
        let parts = url.strip_prefix("kafka://").and_then(|it| it.split_once('/'));
        let Some((brokers, topics)) = parts.filter(|(brokers, topics)| {
            !brokers.is_empty() && !brokers.contains('@') && !topics.is_empty()
        }) else {
            return Err(invalid(
                "it must be kafka://host:port/topic-or-pattern, with any password in an option"
                    .into(),
            ));
        };
        let is_name = topics.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
        let pattern = if is_name { regex::escape(topics) } else { topics.to_owned() };
        Ok(Self {
            brokers: brokers.to_owned(),
            pattern: Regex::new(&format!("^(?:{pattern})$"))
                .map_err(|cause| invalid(cause.to_string()))?,
            options: Vec::new(),
            registry: None,
            cluster: None,
            topics: Topics::default(),
            undecided: HashMap::new(),
            has_looked: false,
            waits_out_bad_records: false,
        })
    }

    /// Sets a [property of librdkafka](https://github.com/confluentinc/librdkafka/blob/master/CONFIGURATION.md).
    ///
    /// `auto.offset.reset=earliest` lets a new table start in a topic that has lost its first records. A
    /// table that has begun never skips any.
    #[must_use]
    pub fn option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((key.into(), value.into()));
        self
    }

    /// Reads Avro with the schemas of this registry. The URL may have a user and a password.
    #[must_use]
    pub fn schema_registry(self, url: impl Into<String>) -> Self {
        Self { registry: Some(url.into()), ..self }
    }

    /// Reads only these, each named `schema.table` or `table`.
    #[must_use]
    pub fn tables(mut self, names: Vec<String>) -> Self {
        self.topics.chosen = Some(names);
        self
    }

    /// Says how events without a schema have a column, named `COLUMN` or `TABLE.COLUMN`.
    #[must_use]
    pub fn column_form(mut self, name: impl Into<String>, form: Form) -> Self {
        self.topics.forms.push((name.into(), form));
        self
    }

    /// Says that more topics and events will come, so that a table waits until an event has shown its key.
    #[must_use]
    pub fn following(mut self) -> Self {
        self.topics.is_following = true;
        self
    }

    /// While [following](Self::following), lets a topic that has only bad records wait for a sound one. That
    /// suits pipelines that keep dead letters.
    #[must_use]
    pub fn waiting_out_bad_records(self) -> Self {
        Self { waits_out_bad_records: true, ..self }
    }

    /// A source for each table that has had none.
    pub async fn new_tables(&mut self) -> Result<Vec<DebeziumSource>> {
        let cluster = self.cluster()?;
        let probe = |name: String| {
            let (cluster, earlier_ends) =
                (cluster.clone(), self.undecided.get(&name).cloned().flatten());
            async move {
                blocking(move || probe(&cluster, &name, earlier_ends).map(|it| (name, it))).await?
            }
        };
        let probes =
            Vec::from_iter(self.unknown_topics(cluster.clone()).await?.into_iter().map(probe));
        let findings: Vec<_> =
            stream::iter(probes).buffered(CONCURRENT_PROBES).try_collect().await?;
        let forms = self.topics.forms.clone();
        let source = |topic, only_checks| {
            DebeziumSource::new(
                Arc::new(Brokers { cluster: cluster.clone(), only_checks }),
                topic,
                &forms,
            )
        };
        let mut sources = Vec::new();
        for (name, finding) in findings {
            match finding {
                Finding::Nothing => {}
                Finding::NoTable => _ = self.undecided.insert(name, None),
                Finding::Unreadable(error, ends @ Some(_))
                    if self.waits_out_bad_records && self.topics.is_following =>
                {
                    tracing::warn!(%error, "the topic waits for its first sound event");
                    self.undecided.insert(name, ends);
                }
                Finding::Unreadable(error, _)
                    if self.topics.is_chosen(&Topic::named(&name).table) =>
                {
                    return Err(error);
                }
                Finding::Unreadable(..) => _ = self.undecided.insert(name, None),
                Finding::Table(topic, ends) => {
                    // Retention may have emptied it of records that the table lacks.
                    let is_emptied = !topic.has_rows && ends.iter().any(|it| *it > 0);
                    if is_emptied
                        && !self.has_looked
                        && self.topics.is_following
                        && self.topics.is_chosen(&topic.table)
                    {
                        sources.push(source(topic.clone(), true));
                    }
                    self.undecided.insert(name, Some(ends));
                    self.topics.note(topic);
                }
            }
        }
        self.has_looked = true;
        sources.extend(self.topics.take_new()?.into_iter().map(|topic| source(topic, false)));
        cluster.table_count.fetch_add(sources.len(), Relaxed);
        Ok(sources)
    }

    fn cluster(&mut self) -> Result<Arc<Cluster>> {
        if let Some(cluster) = &self.cluster {
            return Ok(cluster.clone());
        }
        let registry =
            self.registry.as_deref().map(|url| Registry::new(url, REPLY_TIME)).transpose()?;
        Ok(self
            .cluster
            .insert(Arc::new(Cluster::new(&self.brokers, &self.options, registry)?))
            .clone())
    }

    async fn unknown_topics(&self, cluster: Arc<Cluster>) -> Result<Vec<String>> {
        let mut names = blocking(move || cluster.topic_names()).await??;
        names.retain(|name| self.pattern.is_match(name) && !name.starts_with("__"));
        if names.is_empty() && !self.has_looked {
            let problem = format!("no topic that may be read matches `{}`", self.pattern);
            if !self.topics.is_following {
                return Err(Error::new(ErrorKind::NotFound, problem));
            }
            tracing::warn!("{problem}; waiting for one");
        }
        let has_rows = |name: &String| self.topics.found.get(name).is_some_and(|it| it.has_rows);
        names.retain(|name| !has_rows(name) && self.undecided.get(name) != Some(&None));
        names.sort();
        Ok(names)
    }
}

fn probe(cluster: &Cluster, name: &str, earlier_ends: Option<Vec<i64>>) -> Result<Finding> {
    let count = cluster.identity(name)?.partition_count;
    let (firsts, ends) = (
        cluster.offsets(name, count, Offset::Beginning)?,
        cluster.offsets(name, count, Offset::End)?,
    );
    if earlier_ends.as_ref() == Some(&ends) {
        return Ok(Finding::Nothing);
    } else if firsts == ends {
        return Ok(Finding::Table(Topic::named(name), ends));
    }
    let mut partitions = Partitions::open(cluster, name, &firsts, PROBE_BYTES)?;
    let (mut topics, mut failure, never) = (Topics::default(), None, CancellationToken::new());
    let mut has_other_news = false;
    partitions.start_round(&ends, &ends);
    for probed in 0..MOST_PROBED_RECORDS {
        partitions.fetch_heads(&never)?;
        let Some(fetched) = partitions.first(|_| true) else { break };
        let (number, place) = (fetched.partition, &fetched.place);
        match fetched.record().and_then(|it| Ok(Topic::of(name, &it)?)) {
            Ok(None)
                if topics.found.is_empty() && failure.is_none() && probed >= ROWLESS_RECORDS =>
            {
                return Ok(Finding::NoTable);
            }
            Ok(Some(topic)) if topic.is_known() => return Ok(Finding::Table(topic, ends)),
            Ok(Some(topic)) => topics.note(topic),
            Ok(None) => has_other_news = true,
            Err(Refusal::Bad(problem)) => {
                _ = failure.get_or_insert((place.error(&problem), Some(ends.clone())))
            }
            Err(Refusal::Fatal(problem)) => {
                _ = failure.get_or_insert((place.error(&problem), None))
            }
            Err(Refusal::BatchEnds) => {}
        }
        partitions.take(number);
    }
    Ok(match (topics.found.pop(), failure) {
        (Some((_, topic)), None) => Finding::Table(topic, ends),
        (Some((_, topic)), _) if topic.has_rows => Finding::Table(topic, ends),
        (_, Some((error, ends))) => Finding::Unreadable(error, ends),
        (None, None) if has_other_news => Finding::NoTable,
        (None, None) => Finding::Table(Topic::named(name), ends),
    })
}

impl fmt::Debug for DebeziumKafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DebeziumKafka")
            .field("brokers", &self.brokers)
            .field("pattern", &self.pattern)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl TableFinder for DebeziumKafka {
    async fn find_new(&mut self) -> Result<Vec<(TableName, Box<dyn Source>)>> {
        Ok(self
            .new_tables()
            .await?
            .into_iter()
            .map(|it| (it.table().clone(), it.into_source()))
            .collect())
    }
}
