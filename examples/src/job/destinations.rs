//! Which tables a job has, and where each one's data and spool are.

use anyhow::Result;
use delta_merge::TableLocation;
use pixels_cdc_source::SpoolLocation;

use crate::bail_usage;
use crate::pixels::{Definitions, spool_location};
use crate::settings::{Settings, known};

const DEFAULT_CHECKPOINT_FOLDER: &str = "_pixels_checkpoint";

#[derive(Debug, Clone)]
pub struct Destination {
    pub location: TableLocation,
    pub spool: SpoolLocation,
    /// The setting that named the location.
    pub origin: String,
}

impl Destination {
    pub fn new(
        location: TableLocation,
        checkpoint: Option<&TableLocation>,
        origin: String,
    ) -> Result<Self> {
        let spool =
            spool_location(checkpoint.unwrap_or(&location.child(DEFAULT_CHECKPOINT_FOLDER)?));
        Ok(Self { location, spool, origin })
    }
}

/// Each table's name, and its destination if those are needed. A name that no folder can have is an error
/// of that table alone.
pub async fn destinations(
    settings: &Settings,
    definitions: &Definitions,
    are_needed: bool,
) -> Result<Vec<(String, Result<Option<Destination>>)>> {
    let database = settings.require(&known::DATABASE)?;
    let (table, tables) = (settings.get(&known::TABLE)?, settings.get(&known::TABLES)?);
    let root = settings.location_of(&known::TARGET_ROOT)?;
    let path = settings.location_of(&known::TARGET_PATH)?.filter(|_| root.is_none());
    if root.is_some() && settings.is_flag(&known::TARGET_PATH) {
        bail_usage!("give either --target-path or --target-root");
    }
    let names = match (table, tables) {
        (Some(_), None) if are_needed && root.is_none() && path.is_none() => {
            bail_usage!("--target-path is required")
        }
        (Some(table), None) => vec![table],
        (None, Some(_)) if are_needed && root.is_none() => {
            bail_usage!("--tables needs --target-root, which gets a folder for each table")
        }
        (None, Some(tables)) => definitions.names(&database, tables).await?,
        _ => bail_usage!("give either --table or --tables"),
    };

    let checkpoint = settings.location_of(&known::CHECKPOINT_LOCATION)?;
    let target = |name: &str| {
        let (location, setting) = match (&root, &path) {
            (Some(root), _) if are_needed => (root.child(name)?, &known::TARGET_ROOT),
            (_, Some(path)) if are_needed => (path.clone(), &known::TARGET_PATH),
            _ => return Ok(None),
        };
        Destination::new(location, checkpoint.as_ref(), settings.origin(setting)).map(Some)
    };
    Ok(names.into_iter().map(|name| (name.clone(), target(&name))).collect())
}
