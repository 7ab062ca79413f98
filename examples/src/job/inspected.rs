//! The tables that `status` and `dead-letters` look at, and their spools.

use anyhow::Result;
use delta_merge::{TableReader, find_tables};
use pixels_cdc_source::SpoolInfo;

use super::{Destination, destinations};
use crate::bail_usage;
use crate::pixels::Definitions;
use crate::settings::{Settings, known};

#[derive(Debug)]
pub struct Inspected {
    pub name: String,
    pub destination: Destination,
    /// The Pixels database and table, if the settings name them.
    named_source: Option<(String, String)>,
}

impl Inspected {
    /// The table at `path` or those below it, or without a path those that the flags of `merge` name.
    pub async fn all(settings: &Settings, path: Option<&str>) -> Result<Vec<Self>> {
        let names_tables = settings.is_flag(&known::TABLE) || settings.is_flag(&known::TABLES);
        let folder = settings.get(&known::TARGET_ROOT)?.or(settings.get(&known::TARGET_PATH)?);
        let names_folder =
            settings.is_flag(&known::TARGET_ROOT) || settings.is_flag(&known::TARGET_PATH);
        match (path, folder) {
            (Some(_), _) if names_tables || names_folder => {
                bail_usage!("give either PATH or the table flags of `merge`")
            }
            (Some(path), _) => Self::below(settings, path).await,
            (None, _) if names_tables => Self::of_merge(settings).await,
            (None, Some(folder)) => Self::below(settings, &folder).await,
            (None, None) => bail_usage!("give the PATH of a table, or of a folder of tables"),
        }
    }

    async fn below(settings: &Settings, path: &str) -> Result<Vec<Self>> {
        let (root, checkpoint) =
            (settings.location(path)?, settings.location_of(&known::CHECKPOINT_LOCATION)?);
        let mut tables = find_tables(root.clone()).await?;
        if tables.is_empty() {
            tables.push((Vec::new(), root));
        }
        let inspected = |(folders, location): (Vec<String>, delta_merge::TableLocation)| {
            let name = match folders.is_empty() {
                true => location.prefix().filename().unwrap_or(path).to_owned(),
                false => folders.join("."),
            };
            let destination = Destination::new(location, checkpoint.as_ref(), "PATH".to_owned())?;
            Ok(Self { name, destination, named_source: None })
        };
        tables.into_iter().map(inspected).collect()
    }

    async fn of_merge(settings: &Settings) -> Result<Vec<Self>> {
        let database = settings.require(&known::DATABASE)?;
        let usable = |(table, destination): (String, Result<Option<Destination>>)| {
            let destination =
                destination.inspect_err(|error| tracing::warn!(table, "{error}")).ok()??;
            Some(Self {
                named_source: Some((database.clone(), table.clone())),
                name: table,
                destination,
            })
        };
        let found = destinations(settings, &Definitions::new(settings, None, None)?, true).await?;
        Ok(found.into_iter().filter_map(usable).collect())
    }

    pub async fn open(&self) -> Result<Option<TableReader>> {
        Ok(TableReader::open_if_exists(self.destination.location.clone()).await?)
    }

    /// The database and the name of each Pixels table that feeds this one, given as it was opened.
    pub async fn sources(&self, table: Option<&TableReader>) -> Result<Vec<(String, String)>> {
        if let Some(source) = &self.named_source {
            return Ok(vec![source.clone()]);
        }
        let Some(table) = table else { return Ok(Vec::new()) };
        let sources = self.destination.spool.sources_of(table.table_id()).await?;
        if sources.is_empty() && is_from_pixels(table) {
            self.warn_of_no_spool();
        }
        Ok(sources)
    }

    pub async fn spools(&self, table: Option<&TableReader>) -> Result<Vec<SpoolInfo>> {
        let mut spools = Vec::new();
        for (database, name) in self.sources(table).await? {
            spools.extend(self.destination.spool.inspect(&database, &name).await?);
        }
        if spools.is_empty() && self.named_source.is_some() {
            self.warn_of_no_spool();
        }
        Ok(spools)
    }

    fn warn_of_no_spool(&self) {
        tracing::warn!(
            table = self.name,
            "there is no spool at this checkpoint location, so dead letters and gaps go unseen; give the job's --checkpoint-location"
        );
    }
}

pub(super) fn is_from_pixels(table: &TableReader) -> bool {
    table.streams().any(SpoolInfo::is_spool_id)
}
