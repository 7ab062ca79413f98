//! Prometheus metrics, each labelled with its table.

use std::net::ToSocketAddrs;
use std::time::Duration;

use crate::bail_usage;
use anyhow::{Context, Result};
use delta_merge::MergeReport;
use metrics::{counter, gauge, histogram};
use metrics_exporter_prometheus::PrometheusBuilder;
use pixels_cdc_source::SourceHandle;

const REFRESH_PAUSE: Duration = Duration::from_millis(250);
const COMMIT_SECONDS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];

pub fn serve_metrics(address: &str) -> Result<()> {
    let Some(socket) = address.to_socket_addrs().ok().and_then(|mut found| found.next()) else {
        bail_usage!(
            "invalid value `{address}` for --metrics-address; give one such as 127.0.0.1:9464"
        );
    };
    let exporter =
        PrometheusBuilder::new().with_http_listener(socket).set_buckets(&COMMIT_SECONDS)?;
    exporter
        .install()
        .with_context(|| format!("cannot serve metrics at {address} (--metrics-address)"))
}

/// Copies the source's statistics for as long as it is polled.
pub(super) async fn follow_source(table: String, source: SourceHandle) {
    let table = || ("table", table.clone());
    loop {
        let stats = source.stats();
        for (operation, count) in [
            ("insert", stats.inserts),
            ("update", stats.updates),
            ("delete", stats.deletes),
            ("snapshot", stats.snapshots),
        ] {
            counter!("pixels_changes_total", &[table(), ("operation", operation.into())])
                .absolute(count);
        }
        counter!("pixels_empty_deletes_total", &[table()]).absolute(stats.empty_deletes);
        counter!("pixels_poll_retries_total", &[table()]).absolute(stats.poll_retries);
        counter!("pixels_dead_letters_total", &[table()]).absolute(stats.dead_letters);
        counter!("pixels_possible_gaps_total", &[table()]).absolute(stats.possible_gaps);
        gauge!("pixels_spool_bytes", &[table()]).set(stats.spool_bytes as f64);
        gauge!("pixels_oldest_uncommitted_seconds", &[table()])
            .set(stats.oldest_unreleased_age.unwrap_or_default());
        tokio::time::sleep(REFRESH_PAUSE).await;
    }
}

pub(super) fn record_commit(table: &str, report: &MergeReport) {
    let labels = [("table", table.to_owned())];
    histogram!("pixels_commit_seconds", &labels).record(report.duration);
    counter!("pixels_late_changes_total", &labels).increment(report.late_change_count);
    record_commit_retries(table, report.retries);
}

pub(super) fn record_commit_retries(table: &str, count: u32) {
    counter!("pixels_commit_retries_total", "table" => table.to_owned()).increment(count.into());
}

pub(super) fn record_failure(table: &str, has_failed: bool) {
    gauge!("pixels_table_failed", "table" => table.to_owned()).set(u8::from(has_failed));
}
