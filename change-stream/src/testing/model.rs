//! Random changes to a keyed table, against a plain map.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::spelt_rows;
use crate::{Batch, ChangeBuilder, Commit, MemoryBudget, Outcome, Run, Sink, Value};

const COLUMNS: [&str; 4] = ["id", "part", "sequence", "large"];

/// Checks a keyed sink whose table does not exist yet, with upserts, deletes, changes of key, unchanged
/// values, truncates and rows to reject, from two writers that are opened again now and then.
///
/// The key is `id`. The table may be partitioned by `part`, which updates change. If `has_sequence`, the sink
/// must have the sequence column `sequence`. `read` gives the rows that the table has.
pub async fn check_against_model(
    sink: impl Sink,
    seed: u64,
    has_sequence: bool,
    read: impl AsyncFn() -> Vec<RecordBatch>,
) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut model =
        Model { has_sequence, key_count: random.random_range(3..60), ..Model::default() };
    let mut changes = ChangeBuilder::description(["id"]);
    changes.schema = Some(builder().table_schema());
    let run = Run {
        memory: Some(MemoryBudget::new(if random.random() { 0 } else { usize::MAX })),
        ..Run::default()
    };
    let open = async || sink.open(&changes, &run).await.expect("the table must open");
    let mut writers = [open().await, open().await];
    for offset in 0..40 {
        let (turn, mut to_reject) = (usize::from(random.random_ratio(1, 4)), Vec::new());
        let (mut batches, mut row_count) = (Vec::new(), 0);
        for _ in 0..random.random_range(1..4) {
            let mut rows = builder();
            for _ in 0..random.random_range(0..15) {
                to_reject.extend((!model.advance(&mut random, &mut rows)).then_some(row_count));
                row_count += 1;
            }
            let rows = rows.finish().expect("the changes fit their columns");
            let batch = match random.random() {
                true => Batch::new(rows),
                false => Batch::on_demand(move || futures::stream::iter([Ok(rows.clone())])),
            };
            batches.push(batch.with_offset(turn.to_string(), offset));
        }
        let mut commit = Commit::new(batches);
        loop {
            match writers[turn].commit(&commit).await {
                Ok(Outcome::Committed(_)) => break,
                Ok(Outcome::Rejected(rejections)) => {
                    assert!(
                        rejections.iter().all(|it| commit.skipped_rows.insert(it.row)),
                        "a skipped row is not rejected"
                    );
                }
                other => panic!("seed {seed}: the commit must succeed, but gave {other:?}"),
            }
        }
        assert_eq!(Vec::from_iter(commit.skipped_rows), to_reject, "seed {seed}, commit {offset}");
        if offset % 4 == 3 {
            assert_eq!(
                spelt_rows(&read().await, &COLUMNS),
                model.spelt(),
                "seed {seed}, commit {offset}"
            );
        }
        if random.random_ratio(1, 10) {
            std::mem::replace(&mut writers[turn], open().await)
                .close()
                .await
                .expect("the writer must close");
        }
    }
    for writer in writers {
        writer.close().await.expect("the writer must close");
    }
    assert_eq!(spelt_rows(&read().await, &COLUMNS), model.spelt(), "seed {seed}, at the end");
}

fn builder() -> ChangeBuilder {
    let types = [DataType::Int64, DataType::Int32, DataType::Int64, DataType::Utf8];
    let fields = COLUMNS.iter().zip(types).map(|(name, kind)| Field::new(*name, kind, true));
    ChangeBuilder::new(Fields::from_iter(fields), &[0])
}

#[derive(Default)]
struct Model {
    has_sequence: bool,
    key_count: i64,
    time: i64,
    /// The values after the key.
    rows: BTreeMap<i64, (i64, i64, String)>,
    /// The greatest sequence value of each key, also after its delete.
    newest: BTreeMap<i64, i64>,
}

impl Model {
    /// Makes a change, and adds it to `changes`. False if a sink must reject it.
    fn advance(&mut self, random: &mut impl Rng, changes: &mut ChangeBuilder) -> bool {
        self.time += 1;
        let [id, other_id] = [(); 2].map(|()| random.random_range(0..self.key_count));
        let (part, sequence) = (random.random_range(0..3), self.time - random.random_range(0..40));
        let row =
            |id, large| [Value::Integer(id), Value::Integer(part), Value::Integer(sequence), large];
        let choice = random.random_range(0..200);
        if choice == 0 {
            changes.truncate();
            self.rows.clear();
            return true;
        } else if choice < 40 {
            changes.delete(&row(id, Value::Null));
            self.delete(id, sequence);
            return true;
        }
        let previous = Some(other_id).filter(|it| choice < 70 && *it != id);
        let own = Some(format!("value {}", self.time)).filter(|_| random.random_ratio(3, 4));
        let large = own.clone().map_or(Value::Unchanged, |it| Value::Text(it.into()));
        changes.upsert(
            &row(id, large),
            previous.map(|it| row(it, Value::Null)).as_ref().map(|it| &it[..]),
        );
        if !self.is_late(id, sequence) {
            let old = previous.and_then(|it| self.rows.get(&it)).or(self.rows.get(&id));
            let Some(large) = own.or(old.map(|it| it.2.clone())) else { return false };
            self.rows.insert(id, (part, sequence, large));
            self.newest.insert(id, sequence);
        }
        previous.into_iter().for_each(|it| self.delete(it, sequence));
        true
    }

    fn delete(&mut self, id: i64, sequence: i64) {
        if !self.is_late(id, sequence) {
            self.rows.remove(&id);
            self.newest.insert(id, sequence);
        }
    }

    fn is_late(&self, id: i64, sequence: i64) -> bool {
        self.has_sequence && self.newest.get(&id).is_some_and(|it| sequence < *it)
    }

    fn spelt(&self) -> Vec<String> {
        let spelt = |(id, (part, sequence, large)): (_, &(_, _, _))| {
            format!("{id},{part},{sequence},{large}")
        };
        let mut rows = Vec::from_iter(self.rows.iter().map(spelt));
        rows.sort();
        rows
    }
}
