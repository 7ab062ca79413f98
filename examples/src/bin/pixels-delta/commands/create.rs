//! `create`.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow::datatypes::Schema;
use delta_merge::{TableReader, parse_schema};
use pixels_cdc_source::BucketColumn;
use pixels_examples::job::SinkSettings;
use pixels_examples::output::print_schema;
use pixels_examples::say;
use pixels_examples::settings::known::{MERGING, REGISTERING, STORAGE, TABLE_FORM};
use pixels_examples::settings::{Settings, flags, names};

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&TABLE_FORM, &MERGING, &STORAGE, &REGISTERING]))]
pub(crate) struct Create {
    /// The Delta table
    path: String,
    /// The key columns
    #[arg(long, value_name = "A,B", value_parser = names)]
    key: std::vec::Vec<String>,
    /// The columns, with Spark's types, such as 'id bigint not null, name string'
    #[arg(long, value_name = "COLUMNS", value_parser = parse_schema)]
    schema: Schema,
}

impl Create {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let (location, sink) = (settings.location(&self.path)?, SinkSettings::read(settings)?);
        let existing = TableReader::open_if_exists(location.clone()).await;
        if existing.with_context(|| format!("cannot read {location}"))?.is_some() {
            bail!("there is a Delta table at {location} already; `alter` changes it");
        }
        let partition_columns = sink.partition_columns.as_deref().unwrap_or_default();
        let schema = BucketColumn::widen(Arc::new(self.schema), partition_columns);
        let builder = sink.builder(location.clone()).schema(schema).primary_key(self.key);
        let table = builder.auto_create(true).open().await;
        let table = table.with_context(|| format!("cannot create {location}"))?;
        let schema = table.schema();
        say!("delta_path={location}\nversion={}", table.close().await?);
        print_schema(&schema);
        sink.catalog.register_folder(&location).await;
        Ok(())
    }
}
