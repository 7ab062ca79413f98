//! `register`.

use anyhow::{Context, Result};
use delta_merge::TableReader;
use hive_catalog::Metastore;
use pixels_examples::process::UsageError;
use pixels_examples::say;
use pixels_examples::settings::{Settings, flags, known};

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&known::STORAGE]))]
pub(crate) struct Register {
    /// The Delta table
    path: String,
    /// The Hive Metastore, as thrift://host:port
    #[arg(long, value_name = "URI")]
    catalog: String,
    /// The name to find it by
    #[arg(long, value_name = "DATABASE.TABLE", value_parser = parse_name)]
    name: (String, String),
}

impl Register {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        // Not by clap, whose error would repeat a password.
        let metastore = Metastore::new(&self.catalog)
            .map_err(|error| UsageError(format!("--catalog: {error}")))?;
        let (location, (database, table)) = (settings.location(&self.path)?, self.name);
        let url =
            location.as_ref().hadoop_url().with_context(|| format!("{location} has no URL"))?;
        let entry = metastore.entry(&database, &table, url);
        let outcome = entry.register(&TableReader::open(location).await?.schema()).await?;
        say!("table={entry}\nlocation={}\nentry={outcome}", entry.location());
        Ok(())
    }
}

fn parse_name(text: &str) -> Result<(String, String), &'static str> {
    match text.split('.').collect::<Vec<_>>()[..] {
        [database, table] if !database.is_empty() && !table.is_empty() => {
            Ok((database.into(), table.into()))
        }
        _ => Err("give a database and a table with a dot between them"),
    }
}
