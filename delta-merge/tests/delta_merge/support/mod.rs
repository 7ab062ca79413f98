mod change;
mod model;
mod store;
mod table;
mod typed;

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

pub(crate) use change::{Change, batch, changes, inserts, parse};
pub(crate) use model::{Model, Shape};
pub(crate) use store::{Fault, TestStore};
pub(crate) use table::{Table, TestClock};
pub(crate) use typed::typed;

/// `count` seeds, or fifty times as many under `LONG_TESTS=1`, or only `SEED`.
pub(crate) fn seeds(count: u64) -> Range<u64> {
    match std::env::var("SEED").map(|seed| seed.parse().unwrap()) {
        Ok(seed) => seed..seed + 1,
        Err(_) => 0..if std::env::var("LONG_TESTS").is_ok() { count * 50 } else { count },
    }
}

pub(crate) fn random(seed: u64) -> Xoshiro256PlusPlus {
    // Shown only if the test fails.
    println!("SEED={seed}");
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

/// Each row as its `columns` joined by commas, with `_` for NULL.
pub(crate) fn render(batches: &[RecordBatch], columns: &[&str]) -> Vec<String> {
    let options = FormatOptions::new().with_null("_");
    let mut rows = Vec::new();
    for batch in batches {
        let formatter = |name: &&str| ArrayFormatter::try_new(&batch[*name], &options).unwrap();
        let columns: Vec<_> = columns.iter().map(formatter).collect();
        for row in 0..batch.num_rows() {
            let values: Vec<_> =
                columns.iter().map(|column| column.value(row).to_string()).collect();
            rows.push(values.join(","));
        }
    }
    rows
}

pub(crate) fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(outcome: delta_merge::Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    for word in words {
        assert!(message.contains(word), "`{word}` is not in: {message}");
    }
}
