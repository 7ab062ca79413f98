//! Finds the tables that the files have events of.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use change_stream::{Error, ErrorKind, Result};
use indexmap::IndexMap;

use crate::event::{Origin, Record};
use crate::lines::{Lines, blocking, list};
use crate::source::Topic;
use crate::{DebeziumSource, Problem};

/// A file of Debezium's events, or a folder that such files arrive in.
///
/// Files are read in the order of their names, and may grow. A table records how far it has read each.
#[derive(Debug, Clone, Default)]
pub struct DebeziumFiles {
    path: PathBuf,
    tables: Option<Vec<String>>,
    waits_for_rows: bool,
    sizes: HashMap<PathBuf, u64>,
    topics: IndexMap<String, Topic>,
    given: HashSet<String>,
}

impl DebeziumFiles {
    /// Reads nothing yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Reads only these, each named `schema.table` or `table`.
    #[must_use]
    pub fn tables(self, names: Vec<String>) -> Self {
        Self { tables: Some(names), ..self }
    }

    /// Says that more files will come, so that a table gets no source before an event has shown its key.
    #[must_use]
    pub fn following(self) -> Self {
        Self { waits_for_rows: true, ..self }
    }

    /// A source for each table that has had none.
    pub async fn new_tables(&mut self) -> Result<Vec<DebeziumSource>> {
        let mut files = self.clone();
        *self = blocking(move || files.scan().map(|()| files)).await??;
        for name in
            self.tables.iter().flatten().filter(|_| self.given.is_empty() && !self.waits_for_rows)
        {
            if !self.topics.values().any(|it| it.table.is_called(name)) {
                tracing::warn!("there are no events of `{name}`");
            }
        }
        let mut sources = Vec::new();
        for topic in self.topics.values().filter(|it| it.has_rows || !self.waits_for_rows) {
            let is_chosen = self
                .tables
                .as_ref()
                .is_none_or(|names| names.iter().any(|it| topic.table.is_called(it)));
            if is_chosen && self.given.insert(topic.name.clone()) {
                if let Some(other) =
                    self.topics.values().find(|it| it.table == topic.table && it.name != topic.name)
                {
                    let problem = format!(
                        "`{}` is in two topics, `{}` and `{}`",
                        topic.table, topic.name, other.name
                    );
                    return Err(Error::new(ErrorKind::Invalid, problem));
                }
                sources.push(DebeziumSource::new(
                    self.path.clone(),
                    topic.clone(),
                    self.given.len() == 1,
                ));
            }
        }
        Ok(sources)
    }

    fn scan(&mut self) -> Result<()> {
        // The first bad line of each topic. No table would report it unless the topic is one's.
        let (files, mut bad_lines) = (list(&self.path)?, IndexMap::new());
        for (path, _) in files
            .iter()
            .filter(|(path, size)| self.sizes.get(path) != Some(size))
            .cloned()
            .collect::<Vec<_>>()
        {
            let mut lines = Lines::open(path)?;
            while lines.advance()? {
                let (topic, outcome) = match Record::parse(lines.text()) {
                    Ok(record) => (Some(record.topic.to_string()), self.note(&record)),
                    Err(_) if self.waits_for_rows && lines.is_cut_short() => break,
                    Err(problem) => (None, Err(problem)),
                };
                if let Err(problem) = outcome {
                    bad_lines.entry(topic).or_insert_with(|| lines.error(&problem));
                }
            }
        }
        self.sizes = files.into_iter().collect();
        bad_lines.retain(|topic, _| match topic {
            Some(topic) => !self.topics.contains_key(topic) && self.tables.is_none(),
            None => self.topics.is_empty(),
        });
        bad_lines.into_values().next().map_or(Ok(()), Err)
    }

    fn note(&mut self, record: &Record) -> Result<(), Problem> {
        if self
            .topics
            .get(record.topic.as_ref())
            .is_some_and(|it| it.has_rows && !it.key.is_empty())
            || record.is_about_no_row()
        {
            return Ok(());
        }
        let (envelope, key) =
            (record.envelope()?, record.key()?.unwrap_or_default().into_keys().collect());
        let topic = Topic {
            name: record.topic.to_string(),
            table: envelope
                .as_ref()
                .map_or(&Origin::default(), |it| &it.source)
                .table_name(&record.topic),
            key,
            schema: envelope.as_ref().and_then(|it| it.schema).map(str::to_owned),
            has_rows: envelope.is_some_and(|it| it.op != "t"),
        };
        if topic.has_rows
            || self.topics.get(&topic.name).is_none_or(|it| !it.has_rows && it.key.is_empty())
        {
            self.topics.insert(topic.name.clone(), topic);
        }
        Ok(())
    }
}
