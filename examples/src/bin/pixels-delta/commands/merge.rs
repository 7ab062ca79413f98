//! `merge`.

use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use pixels_examples::process::{describe, stop_on_signal};
use pixels_examples::say;

use super::report_failures;
use pixels_examples::job::{self, Job, SinkSettings, Target, Totals};
use pixels_examples::pixels::{Definitions, SourceSettings};
use pixels_examples::settings::known::*;
use pixels_examples::settings::{Group, Settings, SinkMode, flags};

const SETTINGS: &[&Group] = &[
    &TABLE_CHOICE,
    &POLLING_SERVICE,
    &CATALOG,
    &POLLING,
    &FAULTS,
    &SHARDING,
    &DECODING,
    &TABLE_FORM,
    &MERGING,
    &MEMORY,
    &STORAGE,
    &MONITORING,
];

/// The share of `--memory-limit` for the changes that wait for their commit is one in this many.
const SOURCE_MEMORY_SHARE: usize = 6;

#[derive(Debug, clap::Args)]
#[command(args = flags(SETTINGS))]
pub(crate) struct Merge {
    /// Show each setting and where it comes from, and exit
    #[arg(long)]
    print_config: bool,
    // These three are pixels-spark's, and have no effect.
    #[arg(long, hide = true)]
    spark_master: Option<String>,
    #[arg(long, hide = true)]
    mode: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1)]
    enable_latest_per_primary_key: Option<Option<String>>,
}

impl Merge {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut source = SourceSettings::read(settings, None, None)?;
        let sink = SinkSettings::read(settings)?;
        let has_targets = settings.require(&SINK_MODE)? == SinkMode::Delta;
        if self.print_config {
            // A URL with a password in it is refused here, and so is not printed.
            for location in [&TARGET_PATH, &TARGET_ROOT, &CHECKPOINT_LOCATION] {
                settings.location_of(location)?;
            }
            return settings.print(SETTINGS);
        }
        let stop = stop_on_signal()?;
        let definitions =
            Definitions::new(settings, None, None)?.with_patience(source.patience(&stop));
        let mut tables = job::targets(settings, &definitions, has_targets).await?;
        if let Some(limit) = settings.get(&MEMORY_LIMIT)? {
            source.fit_in(limit / SOURCE_MEMORY_SHARE / tables.len());
        }
        if let Some(address) = settings.get(&METRICS_ADDRESS)? {
            job::serve_metrics(&address)?;
        }
        if !source.spare_buckets.is_empty() {
            let count = sink.buckets.polled();
            tracing::info!(
                "`node.bucket.num` is not set, so assuming {count} buckets and watching for more"
            );
        }
        let database = settings.require(&DATABASE)?;
        if !source.column_forms.is_empty() {
            let found =
                join_all(tables.iter().map(|(name, _)| definitions.table(&database, name))).await;
            // A table that cannot be looked up fails by itself, and may have the column.
            if let Ok(found) = found.into_iter().collect::<Result<Vec<_>>>() {
                source.check_column_forms(&found)?;
            }
        }
        let job = Job { database, definitions, source, sink, stop };
        if settings.get(&TABLES)?.is_none()
            && let Some((name, target)) = tables.pop()
        {
            say!("{}", results(&job.run(&name, target?.as_ref()).await?).join("\n"));
            return Ok(());
        }
        run_many(Arc::new(job), tables).await
    }
}

async fn run_many(job: Arc<Job>, tables: Vec<(String, Result<Option<Target>>)>) -> Result<()> {
    let start = |(name, target): (String, Result<Option<Target>>)| {
        let (job, table) = (job.clone(), name.clone());
        let task = tokio::spawn(async move { job.run(&table, target?.as_ref()).await });
        async { (name, async { task.await? }.await) }
    };
    let mut running: FuturesUnordered<_> = tables.into_iter().map(start).collect();
    let (table_count, mut lines, mut failed) = (running.len(), Vec::new(), Vec::new());
    let (mut changes, mut commits) = (0, 0);
    while let Some((table, outcome)) = running.next().await {
        match outcome {
            Ok(totals) => {
                (changes, commits) = (changes + totals.changes, commits + totals.commits);
                lines.push(format!("table={table} {}", results(&totals).join(" ")));
            }
            Err(error) => {
                tracing::error!(table, "{}", describe(&error));
                lines.push(format!("table={table} failed=true"));
                failed.push(table);
            }
        }
    }
    lines.sort();
    say!("{}\nchanges={changes}\ncommits={commits}", lines.join("\n"));
    report_failures(&failed, table_count)
}

pub(super) fn results(totals: &Totals) -> Vec<String> {
    let mut results =
        vec![format!("changes={}", totals.changes), format!("commits={}", totals.commits)];
    results.extend(totals.version.map(|version| format!("version={version}")));
    results.extend([
        format!("retries={}", totals.retries),
        format!("index_keys={}", totals.index.key_count),
        format!("index_bytes={}", totals.index.memory_bytes),
        format!("dead_letters={}", totals.dead_letters),
        format!("possible_gaps={}", totals.possible_gaps),
        format!("seconds={:.3}", totals.duration.as_secs_f64()),
        format!("late_changes={}", totals.late_changes),
    ]);
    results
}
