//! The metrics of every pipeline, each labelled with its table.

use std::time::Duration;

use metrics::{counter, gauge, histogram};

use crate::CommitReport;

pub(super) fn record_commit(table: &str, report: &CommitReport, duration: Duration) {
    let labels = [("table", table.to_owned())];
    histogram!("pixels_commit_seconds", &labels).record(duration);
    counter!("pixels_late_changes_total", &labels).increment(report.late_changes);
    record_commit_retries(table, report.retries);
}

pub(super) fn record_commit_retries(table: &str, count: u32) {
    counter!("pixels_commit_retries_total", "table" => table.to_owned()).increment(count.into());
}

pub(super) fn record_dead_letters(table: &str, count: usize) {
    counter!("pixels_dead_letters_total", "table" => table.to_owned()).increment(count as u64);
}

pub(super) fn record_earlier_dead_letters(table: &str, count: u64) {
    counter!("pixels_dead_letters_total", "table" => table.to_owned()).absolute(count);
}

pub(super) fn record_failure(table: &str, has_failed: bool) {
    gauge!("pixels_table_failed", "table" => table.to_owned()).set(u8::from(has_failed));
}
