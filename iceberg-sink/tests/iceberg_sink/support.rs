use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::ipc::reader::StreamReader;
use change_stream::testing::spelt_rows;
use futures::TryStreamExt;
use iceberg::io::LocalFsStorageFactory;
use iceberg::spec::{
    DataFile, FormatVersion, ManifestFile, NestedField, PartitionSpec, PrimitiveType, Schema,
    Transform, Type,
};
use iceberg::table::Table;
use iceberg::{Catalog, CatalogBuilder, TableCreation, TableIdent};
use iceberg_catalog_sql::{SqlCatalog, SqlCatalogBuilder};
use iceberg_sink::{CatalogConfig, IcebergSink, IcebergSinkBuilder, OutputMode};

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

    /// Through IPC, as the `iceberg` crate reads with another version of Arrow.
    pub(crate) async fn batches(&self) -> Vec<RecordBatch> {
        let scan = self.table().await.scan().build().unwrap().to_arrow().await.unwrap();
        let convert = |batch: arrow58::array::RecordBatch| {
            let mut writer =
                arrow58::ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
            writer.write(&batch).unwrap();
            let bytes = writer.into_inner().unwrap();
            StreamReader::try_new(&bytes[..], None).unwrap().next().unwrap().unwrap()
        };
        scan.map_ok(convert).try_collect().await.unwrap()
    }

    /// The rows in order, each as its values joined by commas, with `_` for NULL.
    pub(crate) async fn rows(&self) -> Vec<String> {
        let batches = self.batches().await;
        let Some(schema) = batches.first().map(RecordBatch::schema) else { return Vec::new() };
        spelt_rows(&batches, &Vec::from_iter(schema.fields().iter().map(|it| it.name().as_str())))
    }

    /// The data and delete files of the current snapshot.
    pub(crate) async fn files(&self) -> Vec<DataFile> {
        let (table, mut files) = (self.table().await, Vec::new());
        for listed in self.manifests().await {
            let manifest = table.manifest_reader().read(&listed).await.unwrap();
            files.extend(
                manifest
                    .entries()
                    .iter()
                    .filter(|it| it.is_alive())
                    .map(|it| it.data_file().clone()),
            );
        }
        files
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.0.path().join("web/clicks")
    }

    /// A sink in update mode for [`changes`].
    pub(crate) fn keyed(&self, format_version: u8) -> IcebergSinkBuilder {
        let sink = self
            .sink()
            .output_mode(OutputMode::Update)
            .table_property("format-version", format_version.to_string());
        sink.schema(changes([]).schema()).primary_key(["id"]).op_column("op")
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

/// Each is an operation, an id and a number.
pub(crate) fn changes(changes: impl IntoIterator<Item = (&'static str, i64, i64)>) -> RecordBatch {
    let (ops, ids, numbers): (Vec<_>, Vec<_>, Vec<_>) = changes.into_iter().collect();
    let [ids, numbers] = [ids, numbers].map(|it| Arc::new(Int64Array::from(it)) as ArrayRef);
    RecordBatch::try_from_iter([
        ("op", Arc::new(StringArray::from(ops)) as ArrayRef),
        ("id", ids),
        ("number", numbers),
    ])
    .unwrap()
}

/// `LONG_TESTS=1` makes a test run for longer.
pub(crate) fn quick_or_long<T>(quick: T, long: T) -> T {
    if std::env::var_os("LONG_TESTS").is_some() { long } else { quick }
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(outcome: iceberg_sink::Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    for word in words {
        assert!(message.contains(word), "`{word}` is not in: {message}");
    }
}
