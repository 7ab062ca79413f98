//! How to reach a catalog.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use iceberg::TableIdent;

use super::{Catalog, Rest, Sqlite};
use crate::{Error, Result};

const DEFAULT_DATABASE_FILE: &str = "catalog.db";

/// How to reach a catalog and its storage. Its `Debug` form holds no credentials.
#[derive(Clone, Default)]
#[must_use]
pub struct CatalogConfig {
    uri: Option<String>,
    warehouse: Option<String>,
    properties: HashMap<String, String>,
}

impl CatalogConfig {
    /// A SQLite catalog in the file `catalog.db` of a local warehouse, which is yet to be named.
    pub fn new() -> Self {
        Self::default()
    }

    /// A REST catalog's `http://` or `https://` address, or a SQLite file as PyIceberg spells it:
    /// `sqlite:///relative/path.db` or `sqlite:////absolute/path.db`. A missing file is created.
    pub fn with_uri(self, uri: impl Into<String>) -> Self {
        Self { uri: Some(uri.into()), ..self }
    }

    /// For SQLite, the folder of new tables: a path, or a URL that [`lake_store::Location`] takes. A REST catalog
    /// is passed it as it is, and may do without.
    pub fn with_warehouse(self, warehouse: impl Into<String>) -> Self {
        Self { warehouse: Some(warehouse.into()), ..self }
    }

    /// Sets a catalog property. REST takes `token`, `credential`, `scope`, `oauth2-server-uri` and
    /// `header.<name>`. S3 takes `s3.endpoint`, `s3.region`, `s3.access-key-id`,
    /// `s3.secret-access-key`, `s3.session-token`, `s3.sse.type` and `s3.sse.key`, which override what a
    /// REST catalog vends and the usual `AWS_*` variables. The same holds for `adls.account-name`,
    /// `adls.account-key`, `adls.sas-token` and `gcs.service.host`.
    pub fn with_property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    pub(crate) fn is_rest(&self) -> bool {
        self.uri
            .as_ref()
            .is_some_and(|uri| uri.starts_with("http://") || uri.starts_with("https://"))
    }

    pub(crate) async fn open(self, name: &str, table: TableIdent) -> Result<Catalog> {
        let is_rest = self.is_rest();
        let Self { uri, warehouse, mut properties } = self;
        let has_password = |uri: &String| {
            // Azure's long form has the container where other URLs have a user.
            let mark = if uri.starts_with("abfs") { ':' } else { '@' };
            uri.split_once("://")
                .is_some_and(|(_, rest)| rest.split('/').next().unwrap_or(rest).contains(mark))
        };
        if uri.iter().chain(&warehouse).any(has_password) {
            return Err(Error::invalid("give credentials as catalog properties, not in a URI"));
        }
        if let Some(uri) = uri.as_ref().filter(|_| is_rest) {
            properties.extend(warehouse.map(|warehouse| ("warehouse".to_owned(), warehouse)));
            return Ok(Catalog::Rest(Rest::open(uri, table, properties).await?));
        }

        let warehouse =
            warehouse.ok_or_else(|| Error::invalid("a SQLite catalog needs a warehouse"))?;
        let folder = local_folder(&warehouse)?;
        let file = match (&uri, &folder) {
            (Some(uri), _) => {
                uri.strip_prefix("sqlite:///").map(PathBuf::from).ok_or_else(|| {
                    Error::invalid(format!(
                        "the catalog URI `{uri}` is neither `sqlite:///file.db` nor `http(s)://`"
                    ))
                })?
            }
            (None, Some(folder)) => folder.join(DEFAULT_DATABASE_FILE),
            (None, None) => {
                return Err(Error::invalid("a warehouse in a cloud needs a catalog URI"));
            }
        };
        if let Some(folder) = &folder {
            let created = tokio::fs::create_dir_all(folder).await;
            created.map_err(|cause| {
                Error::invalid(format!("cannot create the warehouse {warehouse}: {cause}"))
            })?;
        }
        let file = absolute(&file)?;
        if !tokio::fs::try_exists(file.parent().unwrap_or(&file)).await.unwrap_or(false) {
            return Err(Error::invalid(format!(
                "there is no folder for the catalog {}; an absolute path takes four slashes, as in \
                 `sqlite:////data/catalog.db`",
                file.display()
            )));
        }
        let warehouse = folder.map_or(warehouse, |folder| format!("file://{}", folder.display()));
        let warehouse = warehouse.trim_end_matches('/').to_owned();
        Ok(Catalog::Sqlite(Sqlite::open(name, table, &file, warehouse, &properties).await?))
    }
}

/// `None` if the warehouse is in a cloud.
fn local_folder(warehouse: &str) -> Result<Option<PathBuf>> {
    match warehouse.split_once("://").unwrap_or(("file", warehouse)) {
        ("s3" | "s3a" | "az" | "abfs" | "abfss" | "gs", _) => Ok(None),
        ("file", path) => absolute(Path::new(path)).map(Some),
        (scheme, _) => Err(Error::invalid(format!(
            "`{scheme}://` is not supported; use a path, `s3://`, `abfss://` or `gs://`"
        ))),
    }
}

/// With no `..`, which an object store's paths cannot hold.
fn absolute(path: &Path) -> Result<PathBuf> {
    let location =
        lake_store::Location::local(path).map_err(|cause| Error::invalid(cause.to_string()))?;
    Ok(location.local_path().unwrap_or(path).to_owned())
}

impl fmt::Debug for CatalogConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CatalogConfig").field("warehouse", &self.warehouse).finish_non_exhaustive()
    }
}
