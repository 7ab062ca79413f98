//! How one version of a table wants its files written.

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::SchemaRef;
use iceberg::arrow::{PartitionValueCalculator, schema_to_arrow_schema};
use iceberg::compression::CompressionCodec;
use iceberg::io::FileIO;
use iceberg::spec::{PartitionSpec, PrimitiveType, Transform};
use iceberg::spec::{PartitionSpecRef, TableProperties};
use iceberg::table::Table;
use iceberg::writer::file_writer::ParquetWriterBuilder;
use iceberg::writer::file_writer::location_generator::DefaultLocationGenerator;
use parquet58::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet58::file::properties::WriterProperties;

use super::{bridge, conform};
use crate::{Error, Result};

const FANOUT_PROPERTY: &str = "write.spark.fanout.enabled";
const MERGE_PROPERTY: &str = "commit.manifest-merge.enabled";

#[derive(Debug, Clone, Copy)]
pub(crate) struct WriteOptions {
    pub(crate) fanout: Option<bool>,
    pub(crate) memory_limit: usize,
}

#[derive(Debug)]
pub(crate) struct WriteLayout {
    pub(crate) schema: SchemaRef,
    pub(crate) table_schema: iceberg::spec::SchemaRef,
    pub(crate) spec: PartitionSpecRef,
    pub(crate) merges_manifests: bool,
    /// `None` if the table is not partitioned.
    pub(super) partitioner: Option<PartitionValueCalculator>,
    pub(super) has_fanout: bool,
    pub(super) memory_limit: usize,
    pub(super) target_file_bytes: usize,
    pub(super) parquet: ParquetWriterBuilder,
    pub(super) locations: DefaultLocationGenerator,
    pub(super) file_io: FileIO,
}

impl WriteLayout {
    pub(crate) fn of(table: &Table, options: WriteOptions) -> Result<Self> {
        let metadata = table.metadata();
        let (table_schema, spec) = (metadata.current_schema(), metadata.default_partition_spec());
        let properties = metadata.table_properties();
        if properties.encryption_key_id()?.is_some() {
            return Err(Error::InvalidOption(
                "the table is encrypted, which is not supported".into(),
            ));
        }
        let flag = |name: &str, default: bool| match metadata.properties().get(name) {
            None => Ok(default),
            Some(value) => value.trim().to_lowercase().parse().map_err(|_| {
                Error::InvalidOption(format!(
                    "the table property `{name}` is `{value}`, not true or false"
                ))
            }),
        };
        check_supported(spec, table_schema)?;
        let partitioner = (!spec.is_unpartitioned())
            .then(|| PartitionValueCalculator::try_new(spec, table_schema));
        Ok(Self {
            schema: bridge::schema_to_new(&schema_to_arrow_schema(table_schema)?)?,
            table_schema: table_schema.clone(),
            spec: spec.clone(),
            merges_manifests: flag(MERGE_PROPERTY, true)?,
            partitioner: partitioner.transpose()?,
            has_fanout: options.fanout.map_or_else(|| flag(FANOUT_PROPERTY, false), Ok)?,
            memory_limit: options.memory_limit,
            target_file_bytes: properties.write_target_file_size_bytes()?,
            parquet: ParquetWriterBuilder::new(
                parquet_properties(&properties)?,
                table_schema.clone(),
            ),
            locations: DefaultLocationGenerator::new(metadata)?,
            file_io: table.file_io().clone(),
        })
    }

    pub(crate) fn conform(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let source = StructArray::from(rows.clone());
        let with_default =
            self.table_schema.as_struct().fields().iter().filter(|it| it.write_default.is_some());
        if let Some(field) = with_default
            .into_iter()
            .find(|it| conform::position_of(source.fields(), &it.name).is_none())
        {
            return Err(Error::column(
                &field.name,
                "is missing, and its default is not applied; give its values",
            ));
        }
        let columns = conform::columns(&source, self.schema.fields(), "")?;
        RecordBatch::try_new(self.schema.clone(), columns).map_err(Error::data)
    }
}

fn parquet_properties(table: &TableProperties<'_>) -> Result<WriterProperties> {
    let compression = match table.parquet_compression_codec()? {
        CompressionCodec::None => Ok(Compression::UNCOMPRESSED),
        CompressionCodec::Snappy => Ok(Compression::SNAPPY),
        CompressionCodec::Lz4 => Ok(Compression::LZ4),
        CompressionCodec::Lz4Raw => Ok(Compression::LZ4_RAW),
        CompressionCodec::Zstd(level) => ZstdLevel::try_new(level.into()).map(Compression::ZSTD),
        CompressionCodec::Gzip(level) => GzipLevel::try_new(level.into()).map(Compression::GZIP),
        CompressionCodec::Brotli(level) => {
            BrotliLevel::try_new(level.into()).map(Compression::BROTLI)
        }
        CompressionCodec::Lzo => {
            return Err(Error::InvalidOption("LZO compression is not supported".into()));
        }
    };
    Ok(WriterProperties::builder()
        .set_compression(compression.map_err(Error::data)?)
        .set_max_row_group_bytes(Some(table.parquet_row_group_size_bytes()?.max(1)))
        .set_data_page_size_limit(table.parquet_page_size_bytes()?)
        .set_data_page_row_count_limit(table.parquet_page_row_limit()?)
        .set_dictionary_page_size_limit(table.parquet_dict_size_bytes()?)
        // The `iceberg` crate passes over a row group's truncated bounds, and would then take the
        // others for the bounds of the whole file.
        .set_statistics_truncate_length(None)
        .build())
}

/// Refuses the specs that the `iceberg` crate would fail on only at a commit.
fn check_supported(spec: &PartitionSpec, schema: &iceberg::spec::SchemaRef) -> Result<()> {
    for field in spec.fields() {
        let Some(source) = schema.field_by_id(field.source_id) else { continue };
        let problem = match (field.transform, source.field_type.as_primitive_type()) {
            (Transform::Identity, Some(PrimitiveType::Uuid)) => "is a UUID and a partition column",
            (Transform::Truncate(_), Some(PrimitiveType::Binary)) => {
                "is binary and truncated for partitioning"
            }
            (Transform::Void, _) if field.name == source.name => {
                "was a partition column in format version 1"
            }
            _ => continue,
        };
        return Err(Error::column(
            &source.name,
            format!("{problem}, which this writer does not support"),
        ));
    }
    Ok(())
}
