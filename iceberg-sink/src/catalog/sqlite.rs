//! The SQL catalog that PyIceberg and Iceberg's JDBC catalog use too, in a SQLite file.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use flate2::write::GzEncoder;
use iceberg::TableIdent;
use iceberg::spec::{SortOrder, TableMetadataBuilder};
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{Row, SqlitePool};

use super::{NewTable, Version, read_metadata};
use crate::format::{Metadata, MetadataUpdate};
use crate::storage::Storage;
use crate::task::blocking;
use crate::{Error, Result};

const SET_UP: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name));
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255), property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key))";
const CURRENT: &str = "SELECT metadata_location FROM iceberg_tables WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3";
const SWAP: &str = "UPDATE iceberg_tables SET metadata_location = ?5, previous_metadata_location = ?4 \
    WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3 AND metadata_location = ?4";
const NAMESPACE_FOLDER: &str = "SELECT property_value FROM iceberg_namespace_properties \
    WHERE catalog_name = ?1 AND namespace = ?2 AND property_key = 'location'";
const ADD_NAMESPACE: &str =
    "INSERT OR IGNORE INTO iceberg_namespace_properties VALUES (?1, ?2, 'exists', 'true')";
const ADD_TABLE: &str = "INSERT OR IGNORE INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) \
    VALUES (?1, ?2, ?3, ?4)";

type Query = sqlx::query::Query<'static, sqlx::Sqlite, SqliteArguments<'static>>;

#[derive(Debug)]
pub(crate) struct Sqlite {
    catalog: String,
    table: TableIdent,
    warehouse: String,
    pool: SqlitePool,
    storage: Storage,
}

impl Sqlite {
    pub(super) async fn open(
        catalog: &str,
        table: TableIdent,
        file: &Path,
        warehouse: String,
        properties: &HashMap<String, String>,
    ) -> Result<Self> {
        let unusable = |cause| {
            Error::unavailable(format!("cannot open the catalog {}: {cause}", file.display()))
        };
        let options = SqliteConnectOptions::new().filename(file).create_if_missing(true);
        let pool = SqlitePoolOptions::new().max_connections(1).test_before_acquire(false);
        let pool = pool.connect_with(options).await.map_err(unusable)?;
        sqlx::query(SET_UP).execute(&pool).await.map_err(unusable)?;
        let storage = Storage::default().with_properties(properties)?;
        Ok(Self { catalog: catalog.to_owned(), table, warehouse, pool, storage })
    }

    pub(super) async fn load(&self, known: Option<&Version>) -> Result<Option<Version>> {
        let Some(location) = self.text(CURRENT).await? else { return Ok(None) };
        if let Some(known) = known.filter(|it| it.location == location) {
            return Ok(Some(known.clone()));
        }
        let json = read_metadata(&self.storage, &location).await?;
        let (metadata_bytes, storage) = (json.len(), self.storage.clone());
        let metadata = Arc::new(blocking(move || Metadata::parse(&json)).await?);
        Ok(Some(Version { location, metadata, metadata_bytes, storage }))
    }

    pub(super) async fn create(&self, table: NewTable) -> Result<()> {
        let in_warehouse = || format!("{}/{}", self.warehouse, self.table.namespace().join("/"));
        let folder = self.text(NAMESPACE_FOLDER).await?.unwrap_or_else(in_warehouse);
        let (NewTable { schema, spec, format_version, properties }, order) =
            (table, SortOrder::unsorted_order());
        let folder = format!("{}/{}", folder.trim_end_matches('/'), self.table.name());
        let built =
            TableMetadataBuilder::new(schema, spec, order, folder, format_version, properties)
                .and_then(TableMetadataBuilder::build);
        let built = built.map_err(|cause| Error::invalid(cause.to_string()))?.metadata;
        let version = self
            .store(Metadata::parse(&serde_json::to_vec(&built).map_err(Error::data)?)?, 0)
            .await?;
        self.changes_a_row(self.query(ADD_NAMESPACE)).await?;
        if !self.changes_a_row(self.query(ADD_TABLE).bind(version.location.clone())).await? {
            self.storage.delete_all([version.location]).await;
        }
        Ok(())
    }

    /// The swap fails if anything at all has changed, which covers the change's requirements.
    pub(super) async fn commit(
        &self,
        base: &Version,
        change: &MetadataUpdate,
        now_millis: i64,
        storing: impl Future<Output = Result<()>>,
    ) -> Result<Option<Version>> {
        // A table that was registered from elsewhere may name its files in another way.
        let name = base.location.rsplit('/').next().unwrap_or_default();
        let number = name
            .split('-')
            .next()
            .and_then(|it| it.parse::<u32>().ok())
            .map_or(0, |it| it.saturating_add(1));
        let own = async {
            self.store(change.applied_to(&base.metadata, &base.location, now_millis)?, number).await
        };
        let ((), version) = futures::try_join!(storing, own)?;
        if self
            .changes_a_row(
                self.query(SWAP).bind(base.location.clone()).bind(version.location.clone()),
            )
            .await?
        {
            return Ok(Some(version));
        }
        self.storage.delete_all([version.location]).await;
        Ok(None)
    }

    async fn store(&self, metadata: Metadata, number: u32) -> Result<Version> {
        let is_gzip = metadata
            .property::<String>("write.metadata.compression-codec")?
            .is_some_and(|it| it == "gzip");
        let (folder, id, codec) =
            (metadata.metadata_folder(), uuid::Uuid::new_v4(), if is_gzip { ".gz" } else { "" });
        let location = format!("{folder}/{number:05}-{id}{codec}.metadata.json");
        let mut content = serde_json::to_vec(&metadata).map_err(Error::data)?;
        if is_gzip {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            content =
                encoder.write_all(&content).and_then(|()| encoder.finish()).map_err(Error::data)?;
        }
        let (metadata_bytes, storage) = (content.len(), self.storage.clone());
        storage.put_new(vec![(location.clone(), content.into())]).await?;
        Ok(Version { location, metadata: Arc::new(metadata), metadata_bytes, storage })
    }

    async fn text(&self, statement: &'static str) -> Result<Option<String>> {
        let row =
            self.query(statement).fetch_optional(&self.pool).await.map_err(Error::unavailable)?;
        row.map(|it| it.try_get(0)).transpose().map_err(Error::data)
    }

    async fn changes_a_row(&self, query: Query) -> Result<bool> {
        Ok(query.execute(&self.pool).await.map_err(Error::unavailable)?.rows_affected() > 0)
    }

    fn query(&self, statement: &'static str) -> Query {
        sqlx::query(statement)
            .bind(self.catalog.clone())
            .bind(self.table.namespace().join("."))
            .bind(self.table.name().to_owned())
    }
}
