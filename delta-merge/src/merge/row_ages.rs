//! Which of two rows with one key was written later, as far as the log tells.
//!
//! A file's own time will not do: compaction gives old rows a new file.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::rules::Rules;
use crate::files::DataFile;
use crate::log::{Entry, Log, Snapshot};
use crate::lookup::StoredRows;
use crate::task::STORAGE_CONCURRENCY;
use crate::{Error, Result};

/// The versions between which a file's rows were first written.
#[derive(Debug, Clone, Copy, Default)]
struct Age {
    first: u64,
    last: u64,
    /// Whether the rows stand in the order in which they were written.
    is_ordered: bool,
}

#[derive(Debug)]
pub(super) struct RowAges {
    by_path: HashMap<String, Age>,
    /// The age of the files that were there before the log's oldest entry.
    earlier: Age,
}

impl RowAges {
    /// Reads every commit that the log still has.
    pub(super) async fn read(log: &Log, snapshot: &Snapshot) -> Result<Self> {
        let first = *log.retained_versions(&log.list().await?)?.start();
        let mut ages =
            Self { by_path: HashMap::new(), earlier: Age { last: first, ..Age::default() } };
        let mut entries = stream::iter(first..=snapshot.version)
            .map(|version| log.read(version))
            .buffered(STORAGE_CONCURRENCY);
        while let Some(entry) = entries.try_next().await? {
            entry.iter().for_each(|entry| ages.follow(entry));
        }
        Ok(ages)
    }

    fn follow(&mut self, entry: &Entry) {
        let adds = || entry.actions.iter().filter_map(|action| action.add.as_ref());
        let removes = || entry.actions.iter().filter_map(|action| action.remove.as_ref());
        let added: HashSet<_> = adds().map(|add| &add.path).collect();
        let removed: HashSet<_> = removes().map(|remove| &remove.path).collect();
        // A new file may hold the rows of any file that its commit takes away.
        let sources = || removed.difference(&added).map(|path| self.of(path));
        let copied = sources().map(|age| age.first).min().zip(sources().map(|age| age.last).max());
        for add in adds().filter(|add| !removed.contains(&add.path)) {
            let version = entry.version;
            self.by_path.entry(add.path.clone()).or_insert(match copied {
                None => Age { first: version, last: version, is_ordered: true },
                Some((first, last)) => Age {
                    first,
                    last: if add.data_change { version } else { last },
                    is_ordered: false,
                },
            });
        }
    }

    fn of(&self, path: &str) -> Age {
        self.by_path.get(path).copied().unwrap_or(self.earlier)
    }

    /// Puts the newest row of each key last, or fails if it cannot be told from one that differs.
    pub(super) async fn sort(&self, stored: &mut StoredRows, rules: &Rules) -> Result<()> {
        let age = |file: &DataFile| self.of(&file.add.path);
        stored.located.sort_by_key(|found| (age(&found.file).last, age(&found.file).first));
        let rows = stored.located.iter().enumerate();
        let rows: Vec<_> =
            rows.flat_map(|(at, it)| it.hits.iter().map(move |hit| (at, hit.key))).collect();
        let last_rows: HashMap<_, _> =
            rows.iter().enumerate().map(|(row, &(_, key))| (key, row)).collect();
        let is_older = |row: usize, last: usize| {
            let [own, other] = [row, last].map(|row| age(&stored.located[rows[row].0].file));
            if rows[row].0 == rows[last].0 { own.is_ordered } else { own.last < other.first }
        };
        let pairs = rows.iter().enumerate().map(|(row, (_, key))| (row, last_rows[key]));
        let doubts: Vec<_> =
            pairs.filter(|&(row, last)| row != last && !is_older(row, last)).collect();

        let mut is_wanted = vec![false; rows.len()];
        doubts.iter().for_each(|&(row, last)| (is_wanted[row], is_wanted[last]) = (true, true));
        let fetched =
            stored.fetch(&rules.context, &rules.layout().all_columns(), &is_wanted).await?;
        let values = |row: usize| fetched.values.slice(fetched.place(row as u32), 1);
        match doubts.into_iter().find(|&(row, last)| values(row) != values(last)) {
            None => Ok(()),
            Some((row, _)) => {
                let key = values(row).project(&rules.key)?;
                let shown = |column| arrow::util::display::array_value_to_string(column, 0);
                let key =
                    key.columns().iter().map(|it| shown(it)).collect::<Result<Vec<_>, _>>()?;
                Err(Error::OrderLost { key: key.join(", ") })
            }
        }
    }
}
