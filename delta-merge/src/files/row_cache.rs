//! Whole columns of a data file, kept in spare memory while they are of use.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, SchemaRef};
use change_stream::Reservation;

use crate::MemoryBudget;
use crate::protocol::millis;

const KEPT_IDLE_FOR: Duration = Duration::from_mins(10);

/// It holds deleted rows too, so it serves the file whatever its deletion vector is.
#[derive(Debug, Default)]
pub(crate) struct RowCache(Mutex<Kept>);

#[derive(Debug, Default)]
struct Kept {
    columns: Vec<(FieldRef, ArrayRef, Reservation)>,
    /// The time zone in which partition values were read.
    zone: Option<Arc<str>>,
    used_at_millis: i64,
    /// About how many rows have been decoded to fetch a few, since keeping all was last considered.
    decoded_count: u64,
}

impl RowCache {
    /// All the file's rows, if each column of `schema` is kept.
    pub(super) fn get(
        &self,
        schema: &SchemaRef,
        zone: Option<&Arc<str>>,
        now_millis: i64,
    ) -> Option<RecordBatch> {
        let mut kept = self.lock();
        if kept.zone.as_ref() != zone {
            return None;
        }
        let columns = schema.fields().iter().map(|field| kept.column(field).cloned());
        let rows = RecordBatch::try_new(schema.clone(), columns.collect::<Option<_>>()?).ok()?;
        kept.used_at_millis = now_millis;
        Some(rows)
    }

    /// Keeps those columns of `rows`, which are all the file's, that `memory` has room for.
    pub(super) fn keep(
        &self,
        rows: &RecordBatch,
        zone: Option<&Arc<str>>,
        memory: &MemoryBudget,
        now_millis: i64,
    ) {
        let mut kept = self.lock();
        if kept.zone.as_ref() != zone {
            *kept = Kept { zone: zone.cloned(), ..Kept::default() };
        }
        for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            if kept.column(field).is_none()
                && let Some(room) = memory.try_reserve_spare(column.get_array_memory_size())
            {
                kept.columns.push((field.clone(), column.clone(), room));
            }
        }
        kept.used_at_millis = now_millis;
    }

    /// Counts a fetch that decodes `decoded_count` rows. True once such fetches have cost as much as
    /// reading all `row_count` would.
    pub(super) fn is_worth_filling(&self, decoded_count: u64, row_count: u64) -> bool {
        let mut kept = self.lock();
        kept.decoded_count += decoded_count;
        let is_worth = kept.decoded_count >= row_count;
        if is_worth {
            kept.decoded_count = 0;
        }
        is_worth
    }

    /// Lets the columns go if they have lain unused, or if indexes need the room.
    pub(super) fn trim(&self, memory: &MemoryBudget, now_millis: i64) {
        let mut kept = self.lock();
        if now_millis - kept.used_at_millis >= millis(KEPT_IDLE_FOR) || memory.needs_spare_back() {
            kept.columns.clear();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Kept {
    fn column(&self, field: &FieldRef) -> Option<&ArrayRef> {
        self.columns.iter().find(|(kept, ..)| kept == field).map(|(_, column, _)| column)
    }
}
