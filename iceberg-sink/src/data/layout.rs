//! How one version of a table has its files written and read.

use std::sync::Arc;

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use change_stream::MemoryBudget;
use iceberg::spec::TableMetadata;
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;
use serde::Deserialize;

use super::Conformer;
use super::metrics::Metrics;
use crate::format::{KeyForm, Metadata, Partitioning, arrow_field, field_id, lineage_fields};
use crate::options::Options;
use crate::storage::Storage;
use crate::{Error, OutputMode, Result};

/// Small enough for readers to skip by key and to scan in parallel.
const ROW_GROUP_ROWS: usize = 1 << 18;
const NAME_MAPPING: &str = "schema.name-mapping.default";

#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) definition: Arc<TableMetadata>,
    pub(crate) schema: SchemaRef,
    /// With the columns of row lineage, if the table has that.
    pub(crate) stored_schema: SchemaRef,
    pub(crate) format_version: u8,
    /// The positions of the columns by which rewritten rows are sorted and, in update mode, found.
    pub(crate) key: Vec<usize>,
    /// Set in update mode.
    pub(crate) key_form: Option<KeyForm>,
    pub(crate) storage: Storage,
    pub(crate) memory: MemoryBudget,
    pub(crate) target_file_bytes: usize,
    pub(super) partitioning: Partitioning,
    pub(super) has_fanout: bool,
    pub(super) open_file_bytes: usize,
    pub(super) parquet: WriterProperties,
    pub(super) metrics: Metrics,
    pub(super) data_folder: String,
    pub(super) name_mapping: Vec<MappedName>,
}

/// The id of a column in files that were written without ids.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct MappedName {
    pub(super) field_id: Option<i32>,
    pub(super) names: Vec<String>,
    #[serde(default)]
    pub(super) fields: Vec<MappedName>,
}

impl Layout {
    pub(crate) fn of(table: &Metadata, storage: &Storage, options: &Options) -> Result<Arc<Self>> {
        if table.properties.contains_key("encryption.key-id") {
            return Err(Error::invalid("the table is encrypted, which is not supported"));
        }
        let (definition, format_version) = (table.definition.clone(), table.format_version());
        let columns = definition.current_schema().as_struct().fields();
        let fields: Fields = columns.iter().map(|it| arrow_field(it)).collect::<Result<_>>()?;
        let lineage = lineage_fields().into_iter().filter(|_| format_version >= 3);
        let is_keyed = options.mode == OutputMode::Update;
        let key = Vec::from_iter(
            options
                .key
                .iter()
                .filter_map(|id| fields.iter().position(|it| field_id(it) == Some(*id))),
        );
        if is_keyed && key.len() < options.key.len() {
            return Err(Error::invalid("a key column has been dropped from the table"));
        }
        let name_mapping =
            table.properties.get(NAME_MAPPING).map(|json| serde_json::from_str(json)).transpose();
        let fanout = options
            .fanout
            .map_or_else(|| table.property("write.spark.fanout.enabled"), |it| Ok(Some(it)))?;
        Ok(Arc::new(Self {
            stored_schema: Arc::new(Schema::new(
                fields.iter().cloned().chain(lineage).collect::<Fields>(),
            )),
            key_form: is_keyed.then(|| {
                options
                    .key
                    .iter()
                    .zip(&key)
                    .map(|(id, at)| (*id, fields[*at].data_type().clone()))
                    .collect()
            }),
            schema: Arc::new(Schema::new(fields)),
            format_version,
            key,
            storage: storage.clone(),
            memory: options.memory.clone(),
            target_file_bytes: table.property("write.target-file-size-bytes")?.unwrap_or(512 << 20),
            partitioning: Partitioning::of(&definition, definition.default_partition_spec_id())?,
            has_fanout: fanout.unwrap_or(false),
            open_file_bytes: options
                .open_file_bytes
                .min((options.memory.limit() / 8).max(20 << 20)),
            parquet: parquet_properties(table)?,
            metrics: Metrics::of(table)?,
            data_folder: table.data_folder(),
            name_mapping: name_mapping
                .map_err(|cause| {
                    Error::invalid(format!("the table property `{NAME_MAPPING}`: {cause}"))
                })?
                .unwrap_or_default(),
            definition,
        }))
    }

    pub(crate) fn conformer(&self) -> Conformer<'_> {
        Conformer(self.definition.current_schema())
    }

    /// `rows` with exactly the table's columns, matched by name.
    pub(crate) fn conform(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns =
            self.conformer().columns(&StructArray::from(rows.clone()), self.schema.fields(), "")?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    pub(crate) fn position_of_id(&self, id: i32) -> Option<usize> {
        self.schema.fields().iter().position(|it| field_id(it) == Some(id))
    }

    pub(crate) fn has_lineage(&self) -> bool {
        self.format_version >= 3
    }
}

fn parquet_properties(table: &Metadata) -> Result<WriterProperties> {
    let (codec, level) = (
        "write.parquet.compression-codec",
        table.property::<u8>("write.parquet.compression-level")?,
    );
    let compression = match table.property::<String>(codec)?.as_deref().unwrap_or("zstd") {
        "none" | "uncompressed" => Ok(Compression::UNCOMPRESSED),
        "snappy" => Ok(Compression::SNAPPY),
        "lz4" => Ok(Compression::LZ4),
        "lz4_raw" => Ok(Compression::LZ4_RAW),
        "zstd" => ZstdLevel::try_new(level.unwrap_or(1).into()).map(Compression::ZSTD),
        "gzip" => GzipLevel::try_new(level.unwrap_or(6).into()).map(Compression::GZIP),
        "brotli" => BrotliLevel::try_new(level.unwrap_or(1).into()).map(Compression::BROTLI),
        other => {
            return Err(Error::invalid(format!(
                "the table property `{codec}` is `{other}`, which is not supported"
            )));
        }
    };
    let size =
        |name: &str, default: usize| table.property(name).map(|it| it.unwrap_or(default).max(1));
    Ok(WriterProperties::builder()
        .set_compression(compression.map_err(|cause| Error::invalid(cause.to_string()))?)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_max_row_group_bytes(Some(size("write.parquet.row-group-size-bytes", 128 << 20)?))
        .set_data_page_size_limit(size("write.parquet.page-size-bytes", 1 << 20)?)
        .set_data_page_row_count_limit(size("write.parquet.page-row-limit", 20_000)?)
        .set_dictionary_page_size_limit(size("write.parquet.dict-size-bytes", 2 << 20)?)
        .build())
}
