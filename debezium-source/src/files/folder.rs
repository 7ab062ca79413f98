//! Finds the tables that the files have events of.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use change_stream::{IntoSource, Result, Source, TableFinder, TableName, async_trait};
use indexmap::IndexMap;

use super::lines::{Line, Lines, list};
use super::reader::Files;
use crate::source::blocking;
use crate::topics::{Topic, Topics};
use crate::{DebeziumSource, Form, Problem};

/// A file of Debezium's events, or a folder that such files arrive in.
///
/// Files are read in the order of their names, and may grow. A table records how far it has read each.
#[derive(Debug, Clone, Default)]
pub struct DebeziumFiles {
    path: PathBuf,
    sizes: HashMap<PathBuf, u64>,
    topics: Topics,
}

impl DebeziumFiles {
    /// Reads nothing yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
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

    /// Says that more files will come, so that a table gets no source before an event has shown its key.
    #[must_use]
    pub fn following(mut self) -> Self {
        self.topics.is_following = true;
        self
    }

    /// A source for each table that has had none.
    pub async fn new_tables(&mut self) -> Result<Vec<DebeziumSource>> {
        let mut files = self.clone();
        *self = blocking(move || files.scan().map(|()| files)).await??;
        let (mut is_first, forms) = (self.topics.given.is_empty(), self.topics.forms.clone());
        let source = |topic| {
            let files = Files {
                path: self.path.clone(),
                keeps_topicless_lines: std::mem::take(&mut is_first),
            };
            DebeziumSource::new(Arc::new(files), topic, &forms)
        };
        Ok(self.topics.take_new()?.into_iter().map(source).collect())
    }

    fn scan(&mut self) -> Result<()> {
        // The first bad line of each topic. No table would report it unless the topic is one's.
        let (files, mut bad_lines) = (list(&self.path)?, IndexMap::new());
        let mut changed = files.clone();
        changed.retain(|(path, size)| self.sizes.get(path) != Some(size));
        for (path, _) in changed {
            let mut lines = Lines::open(path)?;
            while lines.advance()? {
                let (topic, outcome) = match Line::parse(lines.text()) {
                    Ok(line) => (Some(line.topic.to_string()), self.note(&line)),
                    Err(_) if self.topics.is_following && lines.is_cut_short() => break,
                    Err(problem) => (None, Err(problem)),
                };
                if let Err(problem) = outcome {
                    bad_lines.entry(topic).or_insert_with(|| lines.place().error(&problem));
                }
            }
        }
        self.sizes = files.into_iter().collect();
        let Topics { found, chosen, .. } = &self.topics;
        bad_lines.retain(|topic, _| match topic {
            Some(topic) => !found.contains_key(topic) && chosen.is_none(),
            None => found.is_empty(),
        });
        bad_lines.into_values().next().map_or(Ok(()), Err)
    }

    fn note(&mut self, line: &Line) -> Result<(), Problem> {
        if !self.topics.found.get(line.topic.as_ref()).is_some_and(Topic::is_known)
            && let Some(topic) = Topic::of(&line.topic, &line.record())?
        {
            self.topics.note(topic);
        }
        Ok(())
    }
}

#[async_trait]
impl TableFinder for DebeziumFiles {
    async fn find_new(&mut self) -> Result<Vec<(TableName, Box<dyn Source>)>> {
        Ok(self
            .new_tables()
            .await?
            .into_iter()
            .map(|it| (it.table().clone(), it.into_source()))
            .collect())
    }
}
