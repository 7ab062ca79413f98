//! The source that a job's view names.

use std::cell::OnceCell;
use std::path::Path;

use anyhow::{Result, anyhow};
use change_stream::{
    CancellationToken, Error, ErrorKind, MemoryBudget, Pipeline, TableName, Totals,
};
use file_source::{CsvOptions, FolderSource};
use iceberg_sink::{IcebergSinkBuilder, OutputMode};
use lake_store::Patience;
use pixels_cdc_source::TableUrl;
use pixels_examples::bail_usage;
use pixels_examples::csv_flags::flag_for;
use pixels_examples::job::mirror_of;
use pixels_examples::pixels::{Definitions, SourceSettings, spool_location};
use pixels_examples::process::UsageError;
use pixels_examples::settings::{Settings, Tables, known};
use postgres_source::ReplicationBuilder;

use crate::job_file::JobFile;

const ONE_TABLE: &str = "a job writes one table; name it with --tables";

/// What a job needs, whichever its source is.
#[derive(Debug)]
pub(crate) struct Job<'a> {
    pub(crate) file: &'a JobFile,
    pub(crate) settings: &'a Settings,
    pub(crate) sink: IcebergSinkBuilder,
    pub(crate) memory: MemoryBudget,
    pub(crate) stop: CancellationToken,
}

/// A folder may hold any kind of file, so only `--tables` tells that it has events.
pub(crate) fn is_debezium(source: &str, settings: &Settings) -> bool {
    source.starts_with("kafka://")
        || Path::new(source).is_file()
        || settings.is_flag(&known::VIEWED_TABLE)
}

impl Job<'_> {
    /// Writes the files that arrive in a folder.
    pub(crate) async fn run_folder(self, path: &str, csv: CsvOptions) -> Result<Totals> {
        let Self { file, settings, sink, memory, stop } = self;
        let folder = settings.location(path)?;
        if folder.local_path().is_some_and(|path| !path.is_dir()) {
            bail_usage!("the view `{}` is missing: there is no folder {path}", file.view);
        }
        let mut source = FolderSource::new(folder.into())
            .csv_options(csv.with_blank_rows_kept(true))
            .reread_all(file.output_mode == OutputMode::Complete);
        if file.output_mode == OutputMode::Update {
            source = source.key(&file.key);
        }
        source = file.op_column.iter().fold(source, FolderSource::op_column);
        if let Some(checkpoint) = &file.checkpoint {
            source = source.checkpoint(settings.location(checkpoint)?.into(), &file.table);
        }
        let pipeline = Pipeline::new(source, sink)
            .trigger(file.trigger)
            .memory_budget(memory)
            .on_bad_record(settings.require(&known::ON_BAD_RECORD)?)
            .on_schema_change(settings.require(&known::ON_SCHEMA_CHANGE)?)
            .give_up_after(settings.require(&known::GIVE_UP_AFTER)?);
        pipeline.run(stop).await.map_err(|error| match error.find_cause() {
            Some(file_source::Error::Invalid(_)) => {
                UsageError(format!("`checkpointLocation`: {error}")).into()
            }
            Some(cause) if let Some(flag) = flag_for(cause) => anyhow!("{error} (see {flag})"),
            _ => error.into(),
        })
    }

    /// Writes a Pixels table, or a log of its changes.
    pub(crate) async fn run_pixels(self, url: &str) -> Result<Totals> {
        let Self { file, settings, sink, memory, stop } = self;
        let url: TableUrl = url.parse().map_err(|error| UsageError(format!("--view: {error}")))?;
        check_fits_changes(file)?;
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
        let outcome = pixels
            .configure(Pipeline::new(source, sink).memory_budget(memory))
            .trigger(file.trigger)
            .run(stop)
            .await;
        pixels.review(&definitions, database, table, outcome)
    }

    /// Writes one table of a database, or a log of its changes. `replication` is there for Postgres.
    pub(crate) async fn run_database(
        self,
        source: &str,
        mut replication: Option<ReplicationBuilder>,
    ) -> Result<Totals> {
        let Self { file, settings, sink, memory, stop } = self;
        check_fits_changes(file)?;
        let patience = Patience::new(settings.require(&known::GIVE_UP_AFTER)?).until(&stop);
        match (settings.require(&known::VIEWED_TABLE)?, &replication) {
            (Tables::Named(names), _) if names.len() > 1 => bail_usage!("{ONE_TABLE}"),
            // Or all the tables would be published before the second is refused.
            (Tables::All, Some(builder)) => match &patience
                .retry("connect", || builder.table_names())
                .await?[..]
            {
                [only] => replication = replication.map(|it| it.tables(vec![only.to_string()])),
                names => bail_usage!("the database has {} tables, but {ONE_TABLE}", names.len()),
            },
            _ => {}
        }
        let mirror = mirror_of(source, replication, settings, file.trigger, &stop)
            .await?
            .memory_budget(memory);
        let first_name = OnceCell::new();
        let pipeline_of = |name: &TableName, source| match first_name.get_or_init(|| name.clone()) {
            first if first == name => Ok(Pipeline::new(source, sink.clone())),
            first => Err(Error::new(
                ErrorKind::Invalid,
                format!("the view has `{first}` and `{name}`, but {ONE_TABLE}"),
            )),
        };
        let mut outcome = Ok(Totals::default());
        mirror
            .run(pipeline_of, &stop, |_, ended| {
                if outcome.is_ok() {
                    outcome = ended
                }
            })
            .await?;
        Ok(outcome?)
    }
}

fn check_fits_changes(file: &JobFile) -> Result<()> {
    if file.output_mode == OutputMode::Complete {
        bail_usage!(
            "the view has changes, so `outputMode` must be append, for a log of them, or update"
        );
    } else if file.op_column.is_some() {
        bail_usage!("the view's changes say what they do, so `op-column` is only for a folder");
    }
    Ok(())
}
