//! A Pixels table, written as a log of its changes.

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use futures::{TryStreamExt, stream};
use iceberg_sink::{Error, IcebergSink, OutputMode};
use pixels_cdc_source::{
    CdcSource, PREVIOUS_KEY_COLUMN, TableUrl, UNCHANGED_COLUMN, change_schema,
};
use pixels_examples::bail_usage;
use pixels_examples::change_files::field_named;
use pixels_examples::pixels::{Definitions, SourceSettings, spool_location};
use pixels_examples::process::UsageError;
use pixels_examples::settings::{Settings, known};

use crate::Job;

pub(crate) async fn run(job: &mut Job, url: &str, settings: &Settings) -> Result<()> {
    let url: TableUrl = url.parse().map_err(|error| UsageError(format!("--view: {error}")))?;
    if job.file.output_mode != OutputMode::Append {
        bail_usage!("a Pixels table is written as a change log, so `outputMode` must be append");
    }
    let Some(checkpoint) = &job.file.checkpoint else {
        bail_usage!(
            "a poll takes changes off the server, so a Pixels view needs `checkpointLocation`"
        );
    };
    let spool = spool_location(&settings.location(checkpoint)?);
    let pixels = SourceSettings::read(settings, Some(url.host()), Some(url.port()))?;
    let metadata_host = settings.explicit(&known::METADATA_HOST)?;
    let definitions =
        Definitions::new(settings, metadata_host.as_deref().or(Some(url.host())), None)?
            .with_patience(pixels.patience(&job.stop));
    let table = definitions.table(url.database(), url.table()).await?;
    pixels.check_column_forms(std::slice::from_ref(&table))?;
    let builder = || pixels.builder(table.clone()).catalog(definitions.catalog.clone());
    // So that a wrong address does not leave an empty table behind.
    pixels.open(builder(), &job.stop).await?;

    let no_rows = RecordBatch::new_empty(change_schema(&table));
    let schema = match job.sink.clone().open().await {
        Ok(sink) => for_table(&no_rows, &sink.schema())?.schema(),
        Err(Error::TableNotFound { .. }) => no_rows.schema(),
        Err(error) => return Err(error.into()),
    };
    let mut sink = job.sink.clone().schema(schema).open().await?;
    let source =
        pixels.open(builder().spool_at(spool).target(sink.table_id(), None), &job.stop).await?;
    let handle = source.handle();
    let outcome = consume(job, &pixels, source, &mut sink).await;
    let closed = handle.close().await;
    outcome.and(closed.map_err(Into::into))?;
    if handle.stats().change_count() == 0 {
        tracing::warn!("{}", pixels.describe_silence(url.database(), url.table()));
    }
    Ok(())
}

async fn consume(
    job: &mut Job,
    pixels: &SourceSettings,
    source: CdcSource,
    sink: &mut IcebergSink,
) -> Result<()> {
    let explain = |error| pixels.explain(error);
    let handle = source.handle();
    let changes = source.resume_from(|id| sink.committed_offset(id)).await.map_err(explain)?;
    let mut groups = changes.groups(job.file.trigger, job.stop.clone());
    while let Some(group) = groups.try_next().await.map_err(explain)? {
        let Some(offset) = group.last().map(|batch| batch.last_offset) else { continue };
        let table = sink.schema();
        let batches: Vec<_> = group.iter().map(|batch| for_table(&batch.rows, &table)).collect();
        handle.confirm().await?;
        let written = sink.write_all(stream::iter(batches), handle.offsets_to_commit(offset)).await;
        job.count(&written.context("cannot commit; the changes stay in the spool")?);
        handle.release(offset).await?;
    }
    Ok(())
}

/// A table with only the four columns that pixels-spark has will do, until the other two have a value.
fn for_table(rows: &RecordBatch, table: &Schema) -> Result<RecordBatch, ArrowError> {
    let is_needed = |&at: &usize| {
        let name = rows.schema_ref().field(at).name().as_str();
        ![PREVIOUS_KEY_COLUMN, UNCHANGED_COLUMN].contains(&name)
            || field_named(table, name).is_some()
            || rows.column(at).null_count() < rows.num_rows()
    };
    rows.project(&(0..rows.num_columns()).filter(is_needed).collect::<Vec<_>>())
}
