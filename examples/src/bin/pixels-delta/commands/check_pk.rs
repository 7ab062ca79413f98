//! `check-pk`.

use anyhow::{Result, ensure};
use delta_merge::{KeyCheck, TableLocation};
use pixels_examples::job::memory_budget;
use pixels_examples::output::{Format, RowPrinter};
use pixels_examples::process::{UsageError, describe};
use pixels_examples::{bail_usage, say};

use super::preview::open_table;
use super::report_failures;
use pixels_examples::pixels::Definitions;
use pixels_examples::settings::known::{
    BENCHMARK, DEFINITIONS, MEMORY, MEMORY_LIMIT, POLLING_SERVICE, STORAGE,
};
use pixels_examples::settings::{Settings, Tables, flags, hidden_flags, names, parse_port};

const SHOWN_DUPLICATES: usize = 20;

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&DEFINITIONS, &MEMORY, &STORAGE]), args = hidden_flags(&[&POLLING_SERVICE]), override_usage = "\
pixels-delta check-pk [--key A,B] PATH
       pixels-delta check-pk META_HOST META_PORT DATABASE TABLE PATH [MASTER]
       pixels-delta check-pk --benchmark NAME --target-root PATH [--tables A,B]")]
pub(crate) struct CheckPk {
    #[arg(hide = true, num_args = 0..=6)]
    arguments: Vec<String>,
    /// The key columns [default: those that the table was created with]
    #[arg(long, value_name = "A,B", value_parser = names)]
    key: Option<std::vec::Vec<String>>,
    /// Check every table in this folder
    #[arg(long, value_name = "PATH", conflicts_with_all = ["arguments", "key"])]
    target_root: Option<String>,
    /// With --target-root, the tables to check
    #[arg(long, value_name = "A,B|all", default_value = "all", requires = "target_root")]
    tables: Tables,
    /// The database whose keys the metadata service is asked for
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// The table whose key is looked up, in place of --key
    #[arg(long, value_name = "NAME", conflicts_with_all = ["key", "target_root"])]
    table: Option<String>,
}

impl CheckPk {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let (path, named) = match (&self.arguments[..], &self.target_root) {
            ([], Some(root)) => return self.check_all(settings, &settings.location(root)?).await,
            ([path], _) => match &self.table {
                Some(table) => (
                    path,
                    Some((
                        Definitions::new(settings, None, None)?,
                        self.database(settings)?,
                        table,
                    )),
                ),
                None => (path, None),
            },
            ([host, port, database, table, path, ..], _) => {
                let port = parse_port(port).map_err(|expected| {
                    UsageError(format!("invalid META_PORT `{port}`; give {expected}"))
                })?;
                (
                    path,
                    Some((
                        Definitions::named_in_arguments(settings, Some(host), Some(port))?,
                        database.clone(),
                        table,
                    )),
                )
            }
            _ => bail_usage!(
                "give PATH, or META_HOST META_PORT DATABASE TABLE PATH, or --target-root"
            ),
        };
        let mut key = self.key;
        if let Some((definitions, database, table)) = named {
            key = key.or(Some(definitions.table(&database, table).await?.primary_key().to_vec()));
            say!("database={database}\ntable={table}");
        }
        let location = settings.location(path)?;
        let (key, check) = check(settings, &location, key).await?;
        say!("delta_path={location}\nprimary_keys=[{}]", key.join(", "));
        say!("row_count={}\ndistinct_pk_count={}", check.row_count, check.distinct_key_count);
        require_unique(&check)
    }

    async fn check_all(&self, settings: &Settings, root: &TableLocation) -> Result<()> {
        let (definitions, database) =
            (Definitions::new(settings, None, None)?, self.database(settings)?);
        let tables = definitions.names(&database, self.tables.clone()).await?;
        let mut failed = Vec::new();
        for table in &tables {
            let checked = async {
                let key = definitions.table(&database, table).await?.primary_key().to_vec();
                let (_, check) = check(settings, &root.child(table)?, Some(key)).await?;
                let (rows, keys) = (check.row_count, check.distinct_key_count);
                say!("table={table} row_count={rows} distinct_pk_count={keys}");
                require_unique(&check)
            };
            if let Err(error) = checked.await {
                tracing::error!(table, "{}", describe(&error));
                failed.push(table.clone());
            }
        }
        report_failures(&failed, tables.len())
    }

    /// A benchmark's definitions hold for any database.
    fn database(&self, settings: &Settings) -> Result<String> {
        match self.database.clone().or(settings.explicit(&BENCHMARK)?) {
            Some(name) if name != "none" => Ok(name),
            _ => bail_usage!(
                "give --benchmark, or --database to ask the metadata service for the keys"
            ),
        }
    }
}

async fn check(
    settings: &Settings,
    location: &TableLocation,
    key: Option<Vec<String>>,
) -> Result<(Vec<String>, KeyCheck)> {
    let memory = memory_budget(settings.get(&MEMORY_LIMIT)?);
    let table = open_table(location).await?.with_memory_budget(memory);
    let Some(key) = key.or_else(|| table.primary_key()) else {
        bail_usage!("the table at {location} records no key; give --key");
    };
    let check = table.check_key(&key).await?;
    Ok((key, check))
}

pub(super) fn require_unique(check: &KeyCheck) -> Result<()> {
    let repeated = check.duplicated_key_count;
    if repeated > 0 {
        let shown = check.duplicated_keys.slice(0, SHOWN_DUPLICATES.min(repeated as usize));
        RowPrinter::new(Format::Table).print(&[shown])?;
    }
    ensure!(
        repeated == 0,
        "{repeated} keys are in the table more than once; `optimize --dedupe` leaves one row of each"
    );
    ensure!(check.null_key_count == 0, "{} rows have a NULL in their key", check.null_key_count);
    Ok(())
}
