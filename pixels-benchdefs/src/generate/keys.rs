//! Primary keys from row numbers.
//!
//! A row number is written in a mixed base with one digit per key column, so keys are unique and
//! ascend with it. They do not depend on the seed.

use arrow::{array::ArrayRef, error::ArrowError};
use pixels_metadata::PixelsType;

use super::values;
use crate::BenchmarkTable;
use crate::shape::{Shape, limits};

#[derive(Clone, Debug)]
pub(super) struct Keys {
    digits: Vec<Digit>,
    capacity: u64,
}

/// One key column.
#[derive(Clone, Debug)]
pub(super) struct Digit {
    position: usize,
    pixels_type: PixelsType,
    first: i64,
    base: u64,
    /// How many consecutive rows share a value.
    stride: u64,
}

impl Keys {
    pub(super) fn new(table: &BenchmarkTable) -> Self {
        let columns = table.definition.columns();
        let positions = table.definition.key_positions();
        let highest = |at: usize| *limits(columns[at].pixels_type()).end();
        // One column counts on for ever: the first that has room to.
        let open = positions.iter().position(|&at| highest(at) >= i32::MAX.into());

        let mut digits = Vec::new();
        let mut stride = 1_u64;
        for (rank, &position) in positions.iter().enumerate().rev() {
            let limit = highest(position);
            let is_bounded = open.is_some_and(|open| rank > open);
            let (first, last) = match table.shapes[position] {
                Shape::Between(low, high) => (low, high),
                _ => (i64::from(limit > 1), limit.min(10)),
            };
            let base = first.abs_diff(if is_bounded { last } else { limit }) + 1;
            let pixels_type = columns[position].pixels_type();
            digits.push(Digit { position, pixels_type, first, base, stride });
            stride = stride.saturating_mul(base);
        }
        Self { digits, capacity: stride }
    }

    /// How many distinct keys there are.
    pub(super) fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The key column at a position in the table, if it is one.
    pub(super) fn digit(&self, position: usize) -> Option<&Digit> {
        self.digits.iter().find(|digit| digit.position == position)
    }
}

impl Digit {
    pub(super) fn values(&self, rows: &[u64]) -> Result<ArrayRef, ArrowError> {
        let steps = values::steps(self.pixels_type);
        let digits = rows.iter().map(|row| (row / self.stride % self.base) as i64);
        values::from_steps(self.pixels_type, digits.map(|digit| (self.first + digit) * steps))
    }
}
