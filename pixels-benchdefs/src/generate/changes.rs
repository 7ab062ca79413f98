//! An endless stream of changes to a generated table.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arrow::{
    array::{RecordBatch, StringBuilder},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{RowGenerator, values::scramble};
use crate::Result;

/// The last column of a batch of changes, which holds `INSERT`, `UPDATE` or `DELETE`.
pub const OP_COLUMN: &str = "op";

/// How often a skewed pick is repeated before any row will do.
const SKEWED_ATTEMPTS: usize = 16;

/// Which rows are updated and deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyDistribution {
    /// Every row is as likely as any other.
    #[default]
    Uniform,
    /// Zipf's law: the n-th hottest row is changed about 1/n as often as the hottest. The hot rows
    /// are scattered over the table.
    Skewed,
}

/// Settings for a [`ChangeGenerator`], from [`RowGenerator::changes`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ChangeGeneratorBuilder {
    rows: RowGenerator,
    row_count: u64,
    updates: u64,
    inserts: u64,
    deletes: u64,
    distribution: KeyDistribution,
    distinct_keys: bool,
}

impl RowGenerator {
    /// Starts to describe changes to a table that holds the rows `0..row_count`.
    pub fn changes(&self, row_count: u64) -> ChangeGeneratorBuilder {
        ChangeGeneratorBuilder::new(self.clone(), row_count)
    }
}

impl ChangeGeneratorBuilder {
    fn new(rows: RowGenerator, row_count: u64) -> Self {
        Self {
            rows,
            row_count,
            updates: 80,
            inserts: 10,
            deletes: 10,
            distribution: KeyDistribution::Uniform,
            distinct_keys: false,
        }
    }

    /// The relative weights of the operations. The default is 80, 10 and 10.
    pub fn with_mix(self, updates: u32, inserts: u32, deletes: u32) -> Self {
        Self { updates: updates.into(), inserts: inserts.into(), deletes: deletes.into(), ..self }
    }

    /// Which rows are updated and deleted. The default is uniform.
    pub fn with_distribution(self, distribution: KeyDistribution) -> Self {
        Self { distribution, ..self }
    }

    /// Whether a key appears at most once in a batch, as SQL `MERGE` demands. The default is no.
    pub fn with_distinct_keys(self, distinct_keys: bool) -> Self {
        Self { distinct_keys, ..self }
    }

    /// Makes the generator.
    ///
    /// # Errors
    ///
    /// If every weight is zero, the key has no room for the rows, or the table has a column
    /// named like [`OP_COLUMN`].
    pub fn build(self) -> Result<ChangeGenerator> {
        self.rows.check_capacity(self.row_count)?;
        if self.updates + self.inserts + self.deletes == 0 {
            return Err(self.rows.invalid("the mix is empty; give an operation a weight above 0"));
        }
        let mut fields = self.rows.schema().fields().to_vec();
        if fields.iter().any(|field| field.name().eq_ignore_ascii_case(OP_COLUMN)) {
            return Err(self.rows.invalid("the name `op` is needed for the operation; rename it"));
        }
        fields.push(Arc::new(Field::new(OP_COLUMN, DataType::Utf8, false)));
        Ok(ChangeGenerator {
            schema: Arc::new(Schema::new(fields)),
            random: Xoshiro256PlusPlus::seed_from_u64(self.rows.seed),
            live: LiveRows { count: self.row_count, moved: HashMap::new() },
            next_row: self.row_count,
            freed: Vec::new(),
            change_count: 0,
            settings: self,
        })
    }
}

/// Makes changes that are valid in the order given: an `INSERT` has a key that the table lacks,
/// and an `UPDATE` or `DELETE` one that it has.
///
/// When no row is left to change, as in an empty table, the change is an `INSERT` whatever the mix.
/// Every change has fresh values in the columns outside the key, a `DELETE` too. The same seed,
/// settings and batch sizes give the same batches. Memory follows the number of inserts and
/// deletes, not the size of the table.
#[derive(Clone, Debug)]
pub struct ChangeGenerator {
    settings: ChangeGeneratorBuilder,
    schema: SchemaRef,
    random: Xoshiro256PlusPlus,
    live: LiveRows,
    /// The lowest row number that has never been in the table.
    next_row: u64,
    /// Deleted rows, kept only once a narrow key is close to running out.
    freed: Vec<u64>,
    change_count: u64,
}

/// The rows that the current batch may not name again.
#[derive(Default)]
struct Taken {
    rows: HashSet<u64>,
    live_count: u64,
}

impl ChangeGenerator {
    /// The table's columns, and then [`OP_COLUMN`].
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// How many rows the table has after all the changes so far.
    pub fn row_count(&self) -> u64 {
        self.live.count
    }

    /// The next `size` changes. There are fewer only if keys must be distinct and the key's types
    /// have no more to offer.
    pub fn next_batch(&mut self, size: usize) -> Result<RecordBatch> {
        self.settings.rows.check_batch_size(size as u64)?;
        let mut rows = Vec::with_capacity(size);
        let mut operations = StringBuilder::with_capacity(size, size * "UPDATE".len());
        let mut taken = Taken::default();
        while rows.len() < size
            && let Some((operation, row)) = self.next_change(&taken)
        {
            if self.settings.distinct_keys {
                taken.rows.insert(row);
                taken.live_count += u64::from(operation != "DELETE");
            }
            operations.append_value(operation);
            rows.push(row);
        }

        let mut columns = self.settings.rows.columns(&rows, Some(self.change_count))?;
        columns.push(Arc::new(operations.finish()));
        self.change_count += rows.len() as u64;
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }

    fn next_change(&mut self, taken: &Taken) -> Option<(&'static str, u64)> {
        let ChangeGeneratorBuilder { updates, inserts, deletes, .. } = self.settings;
        let draw = self.random.random_range(0..updates + inserts + deletes);
        let has_candidate = taken.live_count < self.live.count;
        if (draw < inserts || !has_candidate)
            && let Some(row) = self.unused_row(taken)
        {
            self.live.push(row);
            return Some(("INSERT", row));
        }
        if !has_candidate {
            return None;
        }

        let slot = self.pick_slot(taken);
        let row = self.live.get(slot);
        if draw < inserts + updates {
            return Some(("UPDATE", row));
        }
        self.live.swap_remove(slot);
        if self.settings.rows.keys.capacity() - self.next_row < 1 << 20 {
            self.freed.push(row);
        }
        Some(("DELETE", row))
    }

    fn unused_row(&mut self, taken: &Taken) -> Option<u64> {
        if self.next_row < self.settings.rows.keys.capacity() {
            self.next_row += 1;
            return Some(self.next_row - 1);
        }
        let at = self.freed.iter().position(|row| !taken.rows.contains(row))?;
        Some(self.freed.swap_remove(at))
    }

    /// A slot whose row is not taken. There must be one.
    fn pick_slot(&mut self, taken: &Taken) -> u64 {
        let count = self.live.count;
        let is_free = |slot: u64| !taken.rows.contains(&self.live.get(slot));
        if self.settings.distribution == KeyDistribution::Skewed {
            // A power of two keeps the hot slots in place while the row count drifts.
            let span = count.checked_next_power_of_two().unwrap_or(count);
            for _ in 0..SKEWED_ATTEMPTS {
                let rank = (span as f64 + 1.0).powf(self.random.random()) as u64;
                let slot = scramble(rank) % span;
                if slot < count && is_free(slot) {
                    return slot;
                }
            }
        }
        loop {
            let slot = self.random.random_range(0..count);
            if is_free(slot) {
                return slot;
            }
        }
    }
}

/// The numbers of the table's rows, as an array in which slot `n` holds `n` unless noted.
#[derive(Clone, Debug)]
struct LiveRows {
    count: u64,
    moved: HashMap<u64, u64>,
}

impl LiveRows {
    fn get(&self, slot: u64) -> u64 {
        self.moved.get(&slot).copied().unwrap_or(slot)
    }

    fn push(&mut self, row: u64) {
        if row != self.count {
            self.moved.insert(self.count, row);
        }
        self.count += 1;
    }

    fn swap_remove(&mut self, slot: u64) {
        self.count -= 1;
        let last = self.moved.remove(&self.count).unwrap_or(self.count);
        if slot != self.count {
            self.moved.insert(slot, last);
        }
    }
}
