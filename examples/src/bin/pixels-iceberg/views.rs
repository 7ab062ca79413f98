//! The source that a job's view names.

use anyhow::{Result, anyhow};
use change_stream::{CancellationToken, Pipeline, Totals};
use file_source::{CsvOptions, FolderSource};
use iceberg_sink::{IcebergSinkBuilder, OutputMode};
use pixels_cdc_source::TableUrl;
use pixels_examples::bail_usage;
use pixels_examples::csv_flags::flag_for;
use pixels_examples::pixels::{Definitions, SourceSettings, spool_location};
use pixels_examples::process::UsageError;
use pixels_examples::settings::{Settings, known};

use crate::job_file::JobFile;

/// What a job needs, whichever its source is.
#[derive(Debug)]
pub(crate) struct Job<'a> {
    pub(crate) file: &'a JobFile,
    pub(crate) settings: &'a Settings,
    pub(crate) sink: IcebergSinkBuilder,
    pub(crate) stop: CancellationToken,
}

impl Job<'_> {
    /// Writes the files that arrive in a folder.
    pub(crate) async fn run_folder(self, path: &str, csv: CsvOptions) -> Result<Totals> {
        let Self { file, settings, sink, stop } = self;
        let folder = settings.location(path)?;
        if folder.local_path().is_some_and(|path| !path.is_dir()) {
            bail_usage!("the view `{}` is missing: there is no folder {path}", file.view);
        }
        let mut source = FolderSource::new(folder.into())
            .csv_options(csv.with_blank_rows_kept(true))
            .reread_all(file.output_mode == OutputMode::Complete);
        if let Some(checkpoint) = &file.checkpoint {
            source = source.checkpoint(settings.location(checkpoint)?.into(), &file.table);
        }
        let pipeline = Pipeline::new(source, sink)
            .trigger(file.trigger)
            .give_up_after(settings.require(&known::GIVE_UP_AFTER)?);
        pipeline.run(stop).await.map_err(|error| match error.find_cause() {
            Some(file_source::Error::Invalid(_)) => {
                UsageError(format!("`checkpointLocation`: {error}")).into()
            }
            Some(cause) if let Some(flag) = flag_for(cause) => anyhow!("{error} (see {flag})"),
            _ => error.into(),
        })
    }

    /// Writes a Pixels table as a log of its changes.
    pub(crate) async fn run_pixels(self, url: &str) -> Result<Totals> {
        let Self { file, settings, sink, stop } = self;
        let url: TableUrl = url.parse().map_err(|error| UsageError(format!("--view: {error}")))?;
        if file.output_mode != OutputMode::Append {
            bail_usage!(
                "a Pixels table is written as a change log, so `outputMode` must be append"
            );
        }
        let Some(checkpoint) = &file.checkpoint else {
            bail_usage!(
                "a poll takes changes off the server, so a Pixels view needs `checkpointLocation`"
            );
        };
        let spool = spool_location(&settings.location(checkpoint)?);
        let pixels = SourceSettings::read(settings, Some(url.host()), Some(url.port()))?;
        let metadata_host = settings.explicit(&known::METADATA_HOST)?;
        let definitions =
            Definitions::new(settings, metadata_host.as_deref().or(Some(url.host())), None)?
                .with_patience(pixels.patience(&stop));
        let (database, table) = (url.database(), url.table());
        pixels.check_column_forms(&[definitions.table(database, table).await?])?;
        let source = pixels.builder_of(&definitions, database, table).await?.spool_at(spool);
        let outcome =
            pixels.configure(Pipeline::new(source, sink)).trigger(file.trigger).run(stop).await;
        pixels.review(&definitions, database, table, outcome)
    }
}
