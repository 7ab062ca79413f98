//! A source's metrics, each labelled with its table.

use std::time::Duration;

use metrics::{counter, gauge};

use crate::SourceHandle;

const REFRESH_PAUSE: Duration = Duration::from_millis(250);

/// What the spool has of earlier runs.
#[derive(Default)]
pub(crate) struct Earlier {
    dead_letters: u64,
    possible_gaps: u64,
}

impl Earlier {
    /// Call it before the source starts.
    pub(crate) async fn of(source: &SourceHandle) -> Self {
        let Some(spool) = &source.shared.spool else { return Self::default() };
        let (dead_letters, gaps) = spool.count_open_troubles().await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot count the dead letters and gaps of earlier runs");
            (0, 0)
        });
        // The gap that the last run left is in the statistics too.
        Self { dead_letters, possible_gaps: gaps.saturating_sub(spool.was_interrupted().into()) }
    }
}

/// Copies the source's statistics for as long as it is polled.
/// The dead letters and the gaps start from those that the spool has.
pub(crate) async fn follow_source(table: String, source: SourceHandle, earlier: Earlier) {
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
        counter!("pixels_dead_letters_total", &[table()])
            .absolute(earlier.dead_letters + stats.dead_letters);
        counter!("pixels_possible_gaps_total", &[table()])
            .absolute(earlier.possible_gaps + stats.possible_gaps);
        gauge!("pixels_spool_bytes", &[table()]).set(stats.spool_bytes as f64);
        gauge!("pixels_oldest_uncommitted_seconds", &[table()])
            .set(stats.oldest_unreleased_age.unwrap_or_default());
        tokio::time::sleep(REFRESH_PAUSE).await;
    }
}
