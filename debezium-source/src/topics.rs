//! The tables that topics have events of, and which of them get a source.

use std::collections::HashSet;

use change_stream::{Error, ErrorKind, Result, TableName};
use indexmap::IndexMap;

use crate::event::{Origin, Record};
use crate::{Form, Problem};

/// A table, as its first events show it.
#[derive(Debug, Clone)]
pub(crate) struct Topic {
    pub(crate) name: String,
    pub(crate) table: TableName,
    /// Empty if no event has had one.
    pub(crate) key: Vec<String>,
    pub(crate) schema: Option<String>,
    pub(crate) has_rows: bool,
}

impl Topic {
    /// One of which only the name is known.
    pub(crate) fn named(name: &str) -> Self {
        let table = Origin::default().table_name(name);
        Self { name: name.to_owned(), table, key: Vec::new(), schema: None, has_rows: false }
    }

    /// What `record` tells of the topic `name`. `None` if it is about no row.
    pub(crate) fn of(name: &str, record: &Record) -> Result<Option<Self>, Problem> {
        if record.is_about_no_row() {
            return Ok(None);
        }
        let key = record.key()?.unwrap_or_default().into_keys().collect();
        let Some(envelope) = record.envelope()? else {
            return Ok(Some(Self { key, ..Self::named(name) }));
        };
        Ok(Some(Self {
            name: name.to_owned(),
            table: envelope.source.table_name(name),
            key,
            schema: envelope.schema.map(str::to_owned),
            has_rows: envelope.op != "t",
        }))
    }

    /// Whether later records have nothing to add.
    pub(crate) fn is_known(&self) -> bool {
        self.has_rows && !self.key.is_empty()
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Topics {
    /// The tables to read, each as `schema.table` or `table`. `None` for all.
    pub(crate) chosen: Option<Vec<String>>,
    /// Whether more events will come, so that a table can wait until one has shown its key.
    pub(crate) is_following: bool,
    pub(crate) found: IndexMap<String, Topic>,
    pub(crate) given: HashSet<String>,
    /// By `COLUMN` or `TABLE.COLUMN`.
    pub(crate) forms: Vec<(String, Form)>,
}

impl Topics {
    pub(crate) fn note(&mut self, topic: Topic) {
        let tells_less = |known: &Topic| !known.has_rows && known.key.is_empty();
        if topic.has_rows || self.found.get(&topic.name).is_none_or(tells_less) {
            self.found.insert(topic.name.clone(), topic);
        }
    }

    pub(crate) fn is_chosen(&self, table: &TableName) -> bool {
        self.chosen.as_ref().is_none_or(|names| names.iter().any(|it| table.is_called(it)))
    }

    /// Those that are to get a source now.
    pub(crate) fn take_new(&mut self) -> Result<Vec<Topic>> {
        for name in
            self.chosen.iter().flatten().filter(|_| self.given.is_empty() && !self.is_following)
        {
            if !self.found.values().any(|it| it.table.is_called(name)) {
                tracing::warn!("there are no events of `{name}`");
            }
        }
        let mut new = Vec::new();
        for topic in self.found.values().filter(|it| it.has_rows || !self.is_following) {
            if self.is_chosen(&topic.table) && self.given.insert(topic.name.clone()) {
                let is_rival = |it: &&Topic| it.table == topic.table && it.name != topic.name;
                if let Some(other) = self.found.values().find(is_rival) {
                    let Topic { table, name, .. } = topic;
                    let problem =
                        format!("`{table}` is in two topics, `{name}` and `{}`", other.name);
                    return Err(Error::new(ErrorKind::Invalid, problem));
                }
                new.push(topic.clone());
            }
        }
        Ok(new)
    }
}
