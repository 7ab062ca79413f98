use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow58::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use iceberg::io::LocalFsStorageFactory;
use iceberg::spec::{
    FormatVersion, ManifestFile, NestedField, PartitionSpec, PrimitiveType, Schema, Transform, Type,
};
use iceberg::table::Table;
use iceberg::{Catalog, CatalogBuilder, TableCreation, TableIdent};
use iceberg_catalog_sql::{SqlCatalog, SqlCatalogBuilder};
use iceberg_sink::{CatalogConfig, IcebergSink, IcebergSinkBuilder};

pub(crate) const NO_OFFSETS: [(&str, u64); 0] = [];

/// A warehouse for the table `lake.web.clicks`.
pub(crate) struct Lake(pub(crate) tempfile::TempDir);

impl Lake {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn config(&self) -> CatalogConfig {
        CatalogConfig::new().with_warehouse(self.0.path().to_str().unwrap())
    }

    pub(crate) fn sink(&self) -> IcebergSinkBuilder {
        IcebergSink::builder(self.config(), "lake.web.clicks")
    }

    pub(crate) async fn sink_of_ids(&self) -> IcebergSink {
        self.sink().schema(ids([]).schema()).open().await.unwrap()
    }

    pub(crate) async fn catalog(&self) -> SqlCatalog {
        let folder = self.0.path().display();
        let builder =
            SqlCatalogBuilder::default().with_storage_factory(Arc::new(LocalFsStorageFactory));
        let builder = builder
            .uri(format!("sqlite:{folder}/catalog.db?mode=rwc"))
            .warehouse_location(folder.to_string());
        builder.load("lake", HashMap::new()).await.unwrap()
    }

    /// Creates the table with one required column, `id`, and partitions it by that.
    pub(crate) async fn create(
        &self,
        transform: Transform,
        version: FormatVersion,
        properties: &[(&str, &str)],
    ) {
        let id = NestedField::required(1, "id", Type::Primitive(PrimitiveType::Long));
        let schema = Schema::builder().with_fields([id.into()]).build().unwrap();
        let spec =
            PartitionSpec::builder(schema.clone()).add_partition_field("id", "part", transform);
        let creation = TableCreation::builder()
            .name("clicks".into())
            .schema(schema)
            .partition_spec(spec.unwrap().build().unwrap())
            .format_version(version)
            .properties(properties.iter().map(|&(name, value)| (name.into(), value.into())));
        let catalog = self.catalog().await;
        catalog.create_namespace(name().namespace(), HashMap::new()).await.unwrap();
        catalog.create_table(name().namespace(), creation.build()).await.unwrap();
    }

    pub(crate) async fn table(&self) -> Table {
        self.catalog().await.load_table(&name()).await.unwrap()
    }

    /// The rows in order, each as its values joined by commas, with `_` for NULL.
    pub(crate) async fn rows(&self) -> Vec<String> {
        let scan = self.table().await.scan().build().unwrap().to_arrow().await.unwrap();
        let (options, mut rows) = (FormatOptions::new().with_null("_"), Vec::new());
        for batch in scan.try_collect::<Vec<_>>().await.unwrap() {
            let columns: Vec<_> = batch
                .columns()
                .iter()
                .map(|it| ArrayFormatter::try_new(it, &options).unwrap())
                .collect();
            let row = |row| {
                columns.iter().map(|it| it.value(row).to_string()).collect::<Vec<_>>().join(",")
            };
            rows.extend((0..batch.num_rows()).map(row));
        }
        rows.sort();
        rows
    }

    pub(crate) async fn ids(&self) -> Vec<i64> {
        let mut ids: Vec<_> = self.rows().await.iter().map(|id| id.parse().unwrap()).collect();
        ids.sort_unstable();
        ids
    }

    pub(crate) async fn summary(&self, name: &str) -> String {
        self.table().await.metadata().current_snapshot().unwrap().summary().additional_properties
            [name]
            .clone()
    }

    pub(crate) async fn manifests(&self) -> Vec<ManifestFile> {
        let table = self.table().await;
        let list = table.manifest_list_reader(table.metadata().current_snapshot().unwrap());
        list.load().await.unwrap().entries().to_vec()
    }
}

pub(crate) fn name() -> TableIdent {
    TableIdent::from_strs(["web", "clicks"]).unwrap()
}

pub(crate) fn ids(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef)])
        .unwrap()
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(outcome: iceberg_sink::Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    for word in words {
        assert!(message.contains(word), "`{word}` is not in: {message}");
    }
}
