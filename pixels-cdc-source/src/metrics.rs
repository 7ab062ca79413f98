//! A source's metrics, each labelled with its table.

use std::time::Duration;

use metrics::{counter, gauge};

use crate::SourceHandle;

const REFRESH_PAUSE: Duration = Duration::from_millis(250);

/// Copies the source's statistics for as long as it is polled.
pub(crate) async fn follow_source(table: String, source: SourceHandle) {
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
