//! The SQL catalog that PyIceberg and Iceberg's JDBC catalog use too, in a SQLite file.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use iceberg::spec::TableMetadata;
use iceberg::table::Table;
use iceberg::{CatalogBuilder, MetadataLocation};
use iceberg_catalog_sql::{SqlCatalog, SqlCatalogBuilder};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::SqlitePool;
use sqlx::sqlite::SqlitePoolOptions;

use super::Change;
use crate::storage::Stores;
use crate::{Error, Result};

pub(crate) const DELETE_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";

const IS_CURRENT: &str = "SELECT 1 FROM iceberg_tables \
    WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3 AND metadata_location = ?4";
const SWAP: &str = "UPDATE iceberg_tables SET metadata_location = ?5, previous_metadata_location = ?4 \
    WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3 AND metadata_location = ?4";

type Query<'a> = sqlx::query::Query<'a, sqlx::Sqlite, sqlx::sqlite::SqliteArguments<'a>>;

pub(crate) struct Sqlite {
    pub(super) tables: SqlCatalog,
    name: String,
    pool: SqlitePool,
}

impl Sqlite {
    pub(super) async fn open(
        name: &str,
        file: &Path,
        mut properties: HashMap<String, String>,
    ) -> Result<Self> {
        let path = file.to_string_lossy();
        let uri = format!("sqlite:{}?mode=rwc", utf8_percent_encode(&path, NON_ALPHANUMERIC));
        // Tables can be created only under this version, which adds a column that others ignore.
        properties.insert(iceberg_catalog_sql::SQL_CATALOG_PROP_SCHEMA_VERSION.into(), "V1".into());
        let unusable = |cause: &dyn fmt::Display| {
            Error::unavailable(format!("cannot open the catalog {path}: {cause}"))
        };
        let builder =
            SqlCatalogBuilder::default().with_storage_factory(Arc::new(Stores::default()));
        let tables = builder.uri(&uri).load(name, properties).await.map_err(|e| unusable(&e))?;
        let pool = SqlitePoolOptions::new().max_connections(1).connect(&uri).await;
        Ok(Self { tables, name: name.to_owned(), pool: pool.map_err(|e| unusable(&e))? })
    }

    pub(super) async fn is_current(&self, table: &Table) -> Result<bool> {
        let row = self.query(IS_CURRENT, table).fetch_optional(&self.pool).await;
        Ok(row.map_err(Error::unavailable)?.is_some())
    }

    /// The swap fails if anything at all has changed, which covers the requirements.
    pub(super) async fn commit(
        &self,
        table: &Table,
        change: Change,
    ) -> Result<Option<(String, TableMetadata)>> {
        let current = table.metadata_location_result()?;
        let metadata = change.built.metadata;
        // A table that was registered from elsewhere may name its files in another way.
        let location = match current.parse::<MetadataLocation>() {
            Ok(current) => current.with_next_version().try_with_new_metadata(&metadata)?,
            Err(_) => MetadataLocation::try_new_with_metadata(&metadata)?,
        };
        metadata.write_to(table.file_io(), &location).await?;

        let location = location.to_string();
        let swap = self.query(SWAP, table).bind(location.clone()).execute(&self.pool).await;
        let has_landed = swap.map_err(Error::unavailable)?.rows_affected() > 0;
        let mut unused = vec![location.clone()];
        if has_landed {
            let deletes_old = metadata
                .properties()
                .get(DELETE_OLD_METADATA)
                .is_some_and(|value| value.eq_ignore_ascii_case("true"));
            let old = change.built.expired_metadata_logs.into_iter().filter(|_| deletes_old);
            unused = old.map(|entry| entry.metadata_file).collect();
        }
        for file in unused {
            if let Err(error) = table.file_io().delete(&file).await {
                tracing::warn!(%error, file, "cannot delete an unused metadata file");
            }
        }
        Ok(has_landed.then_some((location, metadata)))
    }

    fn query(&self, statement: &'static str, table: &Table) -> Query<'static> {
        sqlx::query(statement)
            .bind(self.name.clone())
            .bind(table.identifier().namespace().join("."))
            .bind(table.identifier().name().to_owned())
            .bind(table.metadata_location().map(str::to_owned))
    }
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sqlite").field("name", &self.name).finish_non_exhaustive()
    }
}
