//! What a table should hold, as a plain map that takes one change at a time.

use std::collections::BTreeMap;

use delta_merge::{DeleteMode, MergeSinkBuilder};
use rand::Rng;
use rand::seq::IndexedRandom;

use super::{Change, Table, sorted};

/// A way to set up a sink.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) delete_mode: DeleteMode,
    pub(crate) has_vectors: bool,
    pub(crate) is_partitioned: bool,
    pub(crate) has_sequence: bool,
}

impl Shape {
    /// Any 24 numbers in a row give every shape.
    pub(crate) fn number(number: u64) -> Self {
        Self {
            delete_mode: [DeleteMode::Hard, DeleteMode::Soft, DeleteMode::Ignore]
                [number as usize % 3],
            has_vectors: (number / 3).is_multiple_of(2),
            has_sequence: number / 6 % 2 == 1,
            is_partitioned: number / 12 % 2 == 1,
        }
    }

    pub(crate) fn sink(&self, table: &Table) -> MergeSinkBuilder {
        table
            .sink()
            .delete_mode(self.delete_mode)
            .deletion_vectors(self.has_vectors)
            .partition_by(self.is_partitioned.then_some("day"))
            .sequence_columns(self.has_sequence.then_some("seq"))
    }
}

#[derive(Debug, Clone)]
struct Row {
    value: Option<String>,
    day: Option<String>,
    seq: Option<i64>,
    is_deleted: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Model {
    shape: Shape,
    rows: BTreeMap<i64, Row>,
    newest: BTreeMap<i64, i64>,
    change_count: i64,
}

impl Model {
    pub(crate) fn new(shape: Shape) -> Self {
        Self { shape, rows: BTreeMap::new(), newest: BTreeMap::new(), change_count: 0 }
    }

    /// Makes up valid changes to keys below `key_count`, and applies them.
    pub(crate) fn advance(
        &mut self,
        random: &mut impl Rng,
        count: usize,
        key_count: i64,
    ) -> Vec<Change> {
        let next = |_| {
            let change = self.make_up(random, key_count);
            self.apply(&change);
            change
        };
        (0..count).map(next).collect()
    }

    /// Inserts random keys, some of them twice.
    pub(crate) fn insert_all(
        &mut self,
        random: &mut impl Rng,
        count: usize,
        key_count: i64,
    ) -> Vec<Change> {
        let insert = |number: usize| {
            let id = Some(random.random_range(0..key_count));
            let change =
                Change { op: 'I', id, value: Some(number.to_string()), ..Change::default() };
            self.apply(&change);
            change
        };
        (0..count).map(insert).collect()
    }

    pub(crate) fn columns(&self) -> &'static [&'static str] {
        let columns = &["id", "value", "day", "seq", "_is_deleted"];
        &columns[..if self.shape.delete_mode == DeleteMode::Soft { 5 } else { 4 }]
    }

    pub(crate) fn rows(&self) -> Vec<String> {
        let render = |(id, row): (&i64, &Row)| {
            let values = [
                Some(id.to_string()),
                row.value.clone(),
                row.day.clone(),
                row.seq.map(|seq| seq.to_string()),
                Some(row.is_deleted.to_string()),
            ];
            values.map(|value| value.unwrap_or("_".into()))[..self.columns().len()].join(",")
        };
        sorted(self.rows.iter().map(render).collect())
    }

    fn make_up(&mut self, random: &mut impl Rng, key_count: i64) -> Change {
        self.change_count += 1;
        let mut change = Change {
            op: *['I', 'I', 'U', 'U', 'R', 'D', 'D'].choose(random).unwrap(),
            id: Some(random.random_range(0..key_count)),
            seq: Some(self.change_count / 2 - random.random_range(0..key_count * 2)),
            ..Change::default()
        };
        if key_count < 100 && random.random_ratio(1, 150) {
            return Change { op: 'T', ..Change::default() };
        }
        if change.op == 'D' {
            return Change { seq: change.seq.filter(|_| random.random_ratio(3, 4)), ..change };
        }
        change.previous_id = random.random_ratio(1, 8).then(|| random.random_range(0..key_count));
        change.day = [Some("Mon"), Some("Tue"), None].choose(random).unwrap().map(str::to_owned);
        change.value = match random.random_range(0..8) {
            0 => None,
            1 | 2 if self.old_row(&change).is_some() => Some("=".into()),
            _ => Some(format!("the value of change {}", self.change_count)),
        };
        change
    }

    fn old_row(&self, change: &Change) -> Option<&Row> {
        let live = |id: Option<i64>| self.rows.get(&id?).filter(|row| !row.is_deleted);
        live(change.previous_id).or(live(change.id))
    }

    fn apply(&mut self, change: &Change) {
        let id = change.id.unwrap_or_default();
        match change.op {
            'T' => self.rows.clone().into_keys().for_each(|id| self.delete(id, None)),
            'D' => self.delete(id, change.seq),
            _ => {
                let value = match change.keeps_value() {
                    true => self.old_row(change).unwrap().value.clone(),
                    false => change.value.clone(),
                };
                if self.is_in_time(id, change.seq) {
                    let row =
                        Row { value, day: change.day.clone(), seq: change.seq, is_deleted: false };
                    self.rows.insert(id, row);
                }
                if let Some(previous) = change.previous_id.filter(|&previous| previous != id) {
                    self.delete(previous, change.seq);
                }
            }
        }
    }

    fn delete(&mut self, id: i64, seq: Option<i64>) {
        if self.shape.delete_mode == DeleteMode::Ignore || !self.is_in_time(id, seq) {
            return;
        }
        if self.shape.delete_mode == DeleteMode::Hard {
            self.rows.remove(&id);
        } else if let Some(row) = self.rows.get_mut(&id) {
            row.is_deleted = true;
            row.seq = seq.filter(|_| self.shape.has_sequence).or(row.seq);
        }
    }

    fn is_in_time(&mut self, id: i64, seq: Option<i64>) -> bool {
        let Some(seq) = seq.filter(|_| self.shape.has_sequence) else { return true };
        let newest = self.newest.entry(id).or_insert(seq);
        *newest = seq.max(*newest);
        *newest == seq
    }
}
