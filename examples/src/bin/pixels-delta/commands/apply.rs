//! `apply`.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use delta_merge::{Commit, Error, MergeSink, OnSchemaChange, StagedCommit, Stager, TableLocation};
use file_source::{ChangeFileReader, ChangeFiles};
use futures::{StreamExt, TryStreamExt, stream};
use pixels_cdc_source::BucketColumn;
use pixels_examples::csv_flags::{CsvFlags, name_flag};
use pixels_examples::process::{UsageError, stop_on_signal};
use pixels_examples::{bail_usage, say};

use pixels_examples::job::{OWN_COLUMNS, SinkSettings};
use pixels_examples::settings::known::*;
use pixels_examples::settings::{Settings, flags};

/// One file is read and staged while the one before it is committed.
const FILES_IN_HAND: usize = 2;

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&APPLYING, &TABLE_FORM, &MERGING, &EVOLUTION, &MEMORY, &STORAGE, &REGISTERING]))]
pub(crate) struct Apply {
    /// The change files, in order. Each is held in memory for its commit
    #[arg(value_name = "FILE", required = true)]
    files: Vec<String>,
    #[command(flatten)]
    csv: CsvFlags,
}

impl Apply {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let Some(target) = settings.location_of(&APPLY_TARGET_PATH)? else {
            bail_usage!("--target-path is required");
        };
        let sink_settings = SinkSettings::read(settings)?;
        let mut reader = ChangeFileReader {
            op_column: settings.get(&OP_COLUMN)?,
            csv: self.csv.options()?,
            follows: settings.require(&ON_SCHEMA_CHANGE)? == OnSchemaChange::Follow,
            ..ChangeFileReader::default()
        };
        let mut files = Vec::new();
        for name in &self.files {
            let file = settings.location(name)?;
            ensure!(
                file.local_path().is_none_or(|path| path.is_file()),
                "{name} is missing, or is not a plain file"
            );
            files.push(file);
        }

        let stop = stop_on_signal()?;
        let mut sink = open(settings, &sink_settings, &target, &reader, &files).await?;
        let key = sink.primary_key().to_vec();
        reader = reader.for_table(&sink.schema(), &OWN_COLUMNS, &sink.sequence_columns());
        (reader.filled_in, reader.renames) = (sink.filled_in_columns(), sink.renames());
        let reader =
            ChangeFiles::new(reader, &key, &settings.get(&PREVIOUS_KEY)?.unwrap_or_default())
                .map_err(|error| UsageError(format!("--previous-key {error}")))?;
        let bucket_column = sink_settings.bucket_column(&sink.schema(), &key);
        let parts = Arc::new((reader, bucket_column, sink.stager()));
        let stage_ahead = |file: &TableLocation| {
            let (parts, file) = (parts.clone(), file.clone());
            async { tokio::spawn(async move { stage(&parts, &file).await }).await? }
        };
        let staged = stream::iter(&files).map(stage_ahead);
        let mut staged = staged.buffered(FILES_IN_HAND);

        let (mut changes, mut late_changes, mut blank_rows, mut commits) = (0, 0, 0, 0);
        for (done, name) in self.files.iter().enumerate() {
            let applied = async {
                ensure!(!stop.is_cancelled(), "stopped before {name}");
                let (commit, blank_row_count) =
                    staged.try_next().await?.context("no file is left")?;
                blank_rows += blank_row_count;
                let committed = sink.commit_staged(commit).await;
                committed.map_err(|error| explain(error).context(name.clone()))
            };
            let report = applied
                .await
                .with_context(|| format!("applied {done} of {} files", files.len()))?;
            let (version, millis) = (report.version, report.duration.as_millis() as u64);
            tracing::info!(
                file = name,
                version,
                changes = report.change_count,
                millis,
                "committed"
            );
            for change in &report.schema_changes {
                tracing::warn!(file = name, "{change}");
            }
            changes += report.change_count;
            late_changes += report.late_change_count;
            commits += u64::from(version.is_some());
        }
        let index = sink.index_size().await;
        let version = sink.close().await.context("all is committed, but upkeep failed")?;
        sink_settings.catalog.register_folder(&target).await;
        say!("changes={changes}\ncommits={commits}\nversion={version}");
        say!("late_changes={late_changes}\nblank_rows={blank_rows}");
        say!("index_keys={}\nindex_bytes={}", index.key_count, index.memory_bytes);
        Ok(())
    }
}

/// Opens the table, or creates it with the columns of the first file.
async fn open(
    settings: &Settings,
    sink: &SinkSettings,
    target: &TableLocation,
    reader: &ChangeFileReader,
    files: &[TableLocation],
) -> Result<MergeSink> {
    let key = settings.get(&KEY)?;
    let mut builder = sink
        .builder(target.clone())
        .primary_key(key.iter().flatten())
        .on_schema_change(settings.require(&ON_SCHEMA_CHANGE)?)
        .create_lazily(true)
        .keep_index(files.len() > 1);
    if let Some(policy) = settings.explicit(&NEW_COLUMNS)? {
        builder = builder.new_columns(policy);
    }
    if let Some(name) = &reader.op_column {
        builder = builder.op_column(name);
    }
    let opened = match builder.clone().open().await {
        Err(Error::TableNotFound { .. }) if settings.require(&AUTO_CREATE)? => {
            let Some(key) = key else {
                bail_usage!("--key is required to create the table at {target}")
            };
            let previous_key = settings.get(&PREVIOUS_KEY)?.unwrap_or_default();
            let columns = [&key[..], &previous_key, &sink.sequence_columns];
            let schema = ChangeFiles::new_schema(reader, files[0].as_ref(), columns)
                .await
                .map_err(name_flag)?;
            let partition_columns = sink.partition_columns.as_deref().unwrap_or_default();
            builder.schema(BucketColumn::widen(schema, partition_columns)).open().await
        }
        other => other,
    };
    let origin = settings.origin(&APPLY_TARGET_PATH);
    opened.with_context(|| format!("cannot merge into {target} (from {origin})"))
}

/// Also gives the number of blank rows that were left out.
async fn stage(
    (reader, bucket_column, stager): &(ChangeFiles, BucketColumn, Stager),
    file: &TableLocation,
) -> Result<(StagedCommit, u64)> {
    let rows = reader.read(file.as_ref()).await.map_err(name_flag)?;
    let batches: Result<Vec<_>, _> =
        rows.batches.into_iter().map(|it| bucket_column.add_to(it)).collect();
    let commit = Commit::new().with_batches(batches.with_context(|| file.to_string())?);
    Ok((stager.stage(commit).await, rows.blank_row_count))
}

fn explain(error: Error) -> anyhow::Error {
    match &error {
        Error::RejectedRows(rejections) if let Some(first) = rejections.first() => {
            let more = match rejections.len() - 1 {
                0 => String::new(),
                count => format!(" (and {count} more)"),
            };
            anyhow!("record {}: column `{}` {}{more}", first.row + 1, first.column, first.problem)
        }
        Error::UnknownColumn { .. } => anyhow!("{error} (see --op-column and --new-columns)"),
        Error::MaybeRenamed { .. } => anyhow!("{error} (`alter --rename` or `alter --add`)"),
        _ => error.into(),
    }
}
