//! `import`.

use std::time::Instant;

use anyhow::{Result, anyhow};
use arrow::datatypes::SchemaRef;
use delta_merge::{ReplaceReport, TableLocation, TableReader};
use file_source::{CsvOptions, CsvReader, LocalCopy};
use futures::StreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use pixels_benchdefs::BenchmarkTable;
use pixels_cdc_source::{BucketColumn, Shard};
use pixels_examples::csv_flags::{CsvFlags, name_flag};
use pixels_examples::process::describe;
use pixels_examples::{bail_usage, say};

use super::{choose_tables, report_failures};
use pixels_examples::job::{SinkSettings, memory_budget};
use pixels_examples::pixels::load_benchmark;
use pixels_examples::settings::known::*;
use pixels_examples::settings::{Setting, Settings, Tables, flags};

const DEFAULT_MEMORY_LIMIT: usize = 1 << 30;

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&IMPORTING, &TABLE_FORM, &SHARDING, &MEMORY, &STORAGE, &REGISTERING]))]
pub(crate) struct Import {
    /// In place of --csv-root
    #[arg(value_name = "CSV_ROOT", conflicts_with = "csv-root")]
    from: Option<String>,
    /// In place of --target-root
    #[arg(value_name = "DELTA_ROOT", conflicts_with = "target-root")]
    to: Option<String>,
    /// Ignored
    master: Option<String>,
    /// In place of --tables
    #[arg(value_name = "TABLES", conflicts_with = "tables")]
    table_list: Option<String>,
    /// In place of --benchmark
    #[arg(value_name = "BENCHMARK", conflicts_with = "benchmark")]
    benchmark_name: Option<String>,
    #[command(flatten)]
    csv: CsvFlags,
}

struct Importer {
    from: TableLocation,
    to: TableLocation,
    csv: CsvOptions,
    sink: SinkSettings,
}

impl Import {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        // Scripts pass an empty argument for one that they leave to its default.
        let given = |argument: Option<String>| argument.filter(|text| !text.trim().is_empty());
        let or_setting = |argument, setting: &Setting<String>| {
            given(argument).map_or_else(|| settings.require(setting), Ok)
        };
        let origin = match self.benchmark_name {
            Some(_) => "BENCHMARK".to_owned(),
            None => settings.origin(&IMPORT_BENCHMARK),
        };
        let benchmark =
            load_benchmark(&or_setting(self.benchmark_name, &IMPORT_BENCHMARK)?, &origin)?;
        let names_tables =
            |list: &String| list.split(',').all(|name| benchmark.find_table(name).is_ok());
        if let Some(list) = self.master.filter(names_tables) {
            bail_usage!(
                "the third argument is Spark's master, so every table would be replaced; write --tables {list}"
            );
        }
        let tables = match given(self.table_list).map(|list| list.parse::<Tables>()) {
            Some(Ok(tables)) => tables,
            Some(Err(expected)) => bail_usage!("invalid value for TABLES; give {expected}"),
            None => settings.require(&IMPORT_TABLES)?,
        };
        let shard = settings.get(&SHARD)?.unwrap_or(Shard::WHOLE);
        let tables = choose_tables(&benchmark, &tables)?.into_iter().skip(shard.index() as usize);
        let tables: Vec<_> = tables.step_by(shard.count() as usize).collect();
        let mut importer = Importer {
            from: settings.location(&or_setting(self.from, &CSV_ROOT)?)?,
            to: settings.location(&or_setting(self.to, &IMPORT_ROOT)?)?,
            csv: self.csv.options()?,
            sink: SinkSettings::read(settings)?,
        };
        let limit = settings.get(&MEMORY_LIMIT)?.unwrap_or(DEFAULT_MEMORY_LIMIT);
        importer.sink.memory = memory_budget(Some(limit));

        let mut failed = Vec::new();
        for table in &tables {
            let (name, started) = (table.name(), Instant::now());
            match importer.import(table).await {
                Ok((report, blank_rows)) => say!(
                    "table={name} row_count={} duplicates={} version={} files={} bytes={} \
                     seconds={:.3} blank_rows={blank_rows}",
                    report.row_count,
                    report.duplicate_count,
                    report.version,
                    report.written_files,
                    report.written_bytes,
                    started.elapsed().as_secs_f64()
                ),
                Err(error) if tables.len() == 1 => return Err(error),
                Err(error) => {
                    tracing::error!(table = name, "{}", describe(&error));
                    failed.push(name.to_owned());
                }
            }
        }
        report_failures(&failed, tables.len())
    }
}

impl Importer {
    /// Also returns how many rows were passed over for being empty.
    async fn import(&self, table: &BenchmarkTable) -> Result<(ReplaceReport, u64)> {
        let folder = LocalCopy::of_folder(self.from.as_ref(), |name| table.may_be_in(name)).await?;
        let reader =
            CsvReader::for_table(&table.csv_table(), table.find_files(folder.path())?, &self.csv)?;

        let (location, key) = (self.to.child(table.name())?, table.definition().primary_key());
        let schema = self.schema_at(&location, reader.schema()).await?;
        let bucket_column = self.sink.bucket_column(&schema, key);
        let progress = reader.progress();
        let bar = ProgressBar::new(progress.total_bytes())
            .with_prefix(table.name().to_owned())
            .with_style(ProgressStyle::with_template(
                "{prefix:16} {wide_bar} {bytes}/{total_bytes} {eta}",
            )?);
        let rows = reader.into_stream().map(|rows| {
            bar.set_position(progress.bytes_read());
            anyhow::Ok(bucket_column.add_to(rows.map_err(name_flag)?)?)
        });
        let builder = self.sink.builder(location.clone()).schema(schema).primary_key(key);
        let outcome = builder.auto_create(true).replace(rows).await;
        bar.finish_and_clear();
        let report = outcome
            .map_err(|error| anyhow!(error).context(format!("{location} is left as it was")))?;
        self.sink.catalog.register_folder(&location).await;
        Ok((report, progress.blank_rows()))
    }

    /// A table keeps its partitioning, so it may need the bucket column without being told.
    async fn schema_at(&self, location: &TableLocation, source: SchemaRef) -> Result<SchemaRef> {
        let partition_columns = match &self.sink.partition_columns {
            Some(columns) => columns.clone(),
            None => {
                let table = TableReader::open_if_exists(location.clone()).await?;
                table.map(|it| it.partition_columns().to_vec()).unwrap_or_default()
            }
        };
        Ok(BucketColumn::widen(source, &partition_columns))
    }
}
