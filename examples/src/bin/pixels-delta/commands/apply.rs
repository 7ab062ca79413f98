//! `apply`.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use change_stream::field_named;
use delta_merge::{Commit, Error, MergeSink, OnSchemaChange, StagedCommit, Stager, TableLocation};
use file_source::{ChangeFileReader, LocalCopy, gather_previous_key, mark_unchanged};
use futures::{StreamExt, TryStreamExt, stream};
use pixels_cdc_source::{BucketColumn, PREVIOUS_KEY_COLUMN, UNCHANGED_COLUMN};
use pixels_examples::csv_flags::{CsvFlags, name_flag};
use pixels_examples::process::stop_on_signal;
use pixels_examples::{bail_usage, say};

use pixels_examples::job::{SinkSettings, split_columns};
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
        let previous_key = settings.get(&PREVIOUS_KEY)?.unwrap_or_default();
        (reader.known, reader.optional) = split_columns(&sink.schema());
        reader.known = with_previous_key(&reader.known, &previous_key, &key)?;
        (reader.filled_in, reader.renames) = (sink.filled_in_columns(), sink.renames());
        reader.csv = reader
            .csv
            .with_key_columns(key.iter().chain(&previous_key))
            .with_sequence_columns(sink.sequence_columns());
        let bucket_column = sink_settings.bucket_column(&sink.schema(), &key);
        let stager = sink.stager();
        let intake = Arc::new(Intake { reader, key, previous_key, bucket_column, stager });
        let stage_ahead = |(name, file): (&String, &TableLocation)| {
            let (intake, name, file) = (intake.clone(), name.clone(), file.clone());
            async { tokio::spawn(async move { intake.stage(name, &file).await }).await? }
        };
        let staged = stream::iter(self.files.iter().zip(&files)).map(stage_ahead);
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
            let (version, millis) = (report.version, report.duration.as_millis());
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
            let first = LocalCopy::of_file(files[0].as_ref()).await?;
            let schema = reader
                .new_schema(first.path(), &key, &sink.sequence_columns)
                .await
                .map_err(name_flag)?;
            let previous_key = settings.get(&PREVIOUS_KEY)?.unwrap_or_default();
            let is_stored = |field: &&FieldRef| {
                !previous_key.iter().any(|it| it.eq_ignore_ascii_case(field.name()))
            };
            let schema = Arc::new(Schema::new(
                schema.fields().iter().filter(is_stored).cloned().collect::<Fields>(),
            ));
            let partition_columns = sink.partition_columns.as_deref().unwrap_or_default();
            builder.schema(BucketColumn::widen(schema, partition_columns)).open().await
        }
        other => other,
    };
    let origin = settings.origin(&APPLY_TARGET_PATH);
    opened.with_context(|| format!("cannot merge into {target} (from {origin})"))
}

/// `table` and then the columns of `--previous-key`, which are read as the key's are.
fn with_previous_key(table: &Schema, previous: &[String], key: &[String]) -> Result<SchemaRef> {
    if !previous.is_empty() && previous.len() != key.len() {
        bail_usage!("--previous-key needs a column for each of the key's: {}", key.join(", "));
    }
    if let Some(name) = previous.iter().find(|name| field_named(table, name).is_some()) {
        bail_usage!("--previous-key names `{name}`, which is a column of the table");
    }
    let like_key = |(name, key): (&String, &String)| {
        Some(Arc::new(field_named(table, key)?.clone().with_name(name)))
    };
    let fields =
        table.fields().iter().cloned().chain(previous.iter().zip(key).filter_map(like_key));
    Ok(Arc::new(Schema::new(fields.collect::<Fields>())))
}

/// What turns a change file into a commit.
struct Intake {
    reader: ChangeFileReader,
    key: Vec<String>,
    previous_key: Vec<String>,
    bucket_column: BucketColumn,
    stager: Stager,
}

impl Intake {
    /// Also gives the number of blank rows that were left out.
    async fn stage(&self, name: String, file: &TableLocation) -> Result<(StagedCommit, u64)> {
        let copy = LocalCopy::of_file(file.as_ref()).await?;
        let rows = self.reader.read(copy.path()).await.map_err(name_flag)?;
        let batches = rows.batches.into_iter().map(|rows| {
            let rows = mark_unchanged(rows, &self.key, UNCHANGED_COLUMN)?;
            let rows =
                gather_previous_key(rows, &self.previous_key, &self.key, PREVIOUS_KEY_COLUMN)?;
            Ok(self.bucket_column.add_to(rows)?)
        });
        let commit = Commit::new().with_batches(batches.collect::<Result<Vec<_>>>().context(name)?);
        Ok((self.stager.stage(commit).await, rows.blank_row_count))
    }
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
