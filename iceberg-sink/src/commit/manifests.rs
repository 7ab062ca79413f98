//! The manifests of a new snapshot.

use std::collections::BTreeMap;

use iceberg::spec::{
    DataFile, FormatVersion, ManifestContentType, ManifestFile, ManifestList, ManifestWriter,
    ManifestWriterBuilder, PartitionSpec, SchemaRef,
};
use iceberg::table::Table;

use super::summary::FileCounts;
use crate::data::WriteLayout;
use crate::{Error, Result};

/// Manifests of like size are merged this many at a time.
const FAN_IN: u32 = 16;
/// A manifest of this many files is merged no further, which bounds the work of one commit.
const SETTLED_FILE_COUNT: u32 = FAN_IN * FAN_IN;
const INHERITED_SEQUENCE_NUMBER: i64 = -1;

pub(super) struct Manifests<'a> {
    table: &'a Table,
    layout: &'a WriteLayout,
    snapshot_id: i64,
    /// The files that have been added and removed.
    pub(super) changes: FileCounts,
}

impl<'a> Manifests<'a> {
    pub(super) fn new(table: &'a Table, layout: &'a WriteLayout, snapshot_id: i64) -> Self {
        Self { table, layout, snapshot_id, changes: FileCounts::default() }
    }

    /// The current manifests and one with `files`, which takes in the small ones that are due.
    pub(super) async fn append(&mut self, files: &[DataFile]) -> Result<Vec<ManifestFile>> {
        let mut list = self.current().await?;
        let due = if self.layout.merges_manifests { self.take_due(&mut list) } else { Vec::new() };
        Ok(self.with_new(files, &due).await?.into_iter().chain(list).collect())
    }

    /// One manifest with `files`, and others that mark each current file as deleted.
    pub(super) async fn replace(&mut self, files: &[DataFile]) -> Result<Vec<ManifestFile>> {
        let mut list = Vec::from_iter(self.with_new(files, &[]).await?);
        for old in self.current().await? {
            let (entries, about) = self.table.manifest_reader().read(&old).await?.into_parts();

            let mut writer =
                self.writer("deleted", &about.schema, &about.partition_spec, old.content)?;
            for entry in entries.iter().filter(|entry| entry.is_alive()) {
                let sequence = entry.sequence_number.unwrap_or(0);
                self.changes.remove(&entry.data_file, &about.schema);
                writer.add_delete_file(
                    entry.data_file.clone(),
                    sequence,
                    entry.file_sequence_number.or(Some(sequence)),
                )?;
            }
            list.push(writer.write_manifest_file().await?);
        }
        Ok(list)
    }

    async fn current(&self) -> Result<Vec<ManifestFile>> {
        let Some(snapshot) = self.table.metadata().current_snapshot() else {
            return Ok(Vec::new());
        };
        let content = self.table.file_io().new_input(snapshot.manifest_list())?.read().await?;
        // As version 1, the `iceberg` crate reads a list without its counts of files.
        let version = self.table.metadata().format_version();
        let list = ManifestList::parse_with_version(&content, version.max(FormatVersion::V2))
            .or_else(|_| ManifestList::parse_with_version(&content, version))?
            .consume_entries();
        Ok(list.into_iter().filter(|it| it.has_added_files() || it.has_existing_files()).collect())
    }

    /// Only our own manifests of this schema and spec are merged, since their entries are sure to
    /// be written back unchanged.
    fn take_due(&self, list: &mut Vec<ManifestFile>) -> Vec<ManifestFile> {
        let suffix = format!("-{}.avro", self.own_label());
        let tier = |manifest: &ManifestFile| {
            let count = manifest.added_files_count? + manifest.existing_files_count?;
            (manifest.manifest_path.ends_with(&suffix) && count < SETTLED_FILE_COUNT)
                .then_some(count.checked_ilog(FAN_IN)?)
        };
        let mut sizes = BTreeMap::<u32, u32>::new();
        list.iter().filter_map(tier).for_each(|tier| *sizes.entry(tier).or_default() += 1);
        list.extract_if(.., |manifest| tier(manifest).is_some_and(|tier| sizes[&tier] >= FAN_IN))
            .collect()
    }

    async fn with_new(
        &mut self,
        files: &[DataFile],
        merged: &[ManifestFile],
    ) -> Result<Option<ManifestFile>> {
        if files.is_empty() && merged.is_empty() {
            return Ok(None);
        }
        let WriteLayout { table_schema: schema, spec, .. } = self.layout;
        let mut writer = self.writer(&self.own_label(), schema, spec, ManifestContentType::Data)?;
        for manifest in merged {
            let manifest = self.table.manifest_reader().read(manifest).await?;
            for entry in manifest.entries().iter().filter(|entry| entry.is_alive()) {
                let (added_by, sequence) =
                    (entry.snapshot_id.unwrap_or(0), entry.sequence_number.unwrap_or(0));
                writer.add_existing_file(
                    entry.data_file.clone(),
                    added_by,
                    sequence,
                    entry.file_sequence_number.or(Some(sequence)),
                )?;
            }
        }
        for file in files {
            self.changes.add(file, schema);
            writer.add_file(file.clone(), INHERITED_SEQUENCE_NUMBER)?;
        }
        Ok(Some(writer.write_manifest_file().await?))
    }

    fn own_label(&self) -> String {
        format!("schema{}-spec{}", self.layout.table_schema.schema_id(), self.layout.spec.spec_id())
    }

    fn writer(
        &self,
        label: &str,
        schema: &SchemaRef,
        spec: &PartitionSpec,
        content: ManifestContentType,
    ) -> Result<ManifestWriter> {
        let metadata = self.table.metadata();
        let location =
            format!("{}/{}-{label}.avro", metadata.metadata_location()?, uuid::Uuid::new_v4());
        let output = self.table.file_io().new_output(location)?;
        let builder = ManifestWriterBuilder::new(
            output,
            Some(self.snapshot_id),
            schema.clone(),
            with_avro_names(spec)?,
        );
        Ok(match (metadata.format_version(), content) {
            (FormatVersion::V1, _) => builder.build_v1(),
            (FormatVersion::V2, ManifestContentType::Data) => builder.build_v2_data(),
            (FormatVersion::V2, ManifestContentType::Deletes) => builder.build_v2_deletes(),
            (FormatVersion::V3, ManifestContentType::Data) => builder.build_v3_data(),
            (FormatVersion::V3, ManifestContentType::Deletes) => builder.build_v3_deletes(),
        })
    }
}

/// A manifest has a field for each partition field, and Avro is strict about names. Readers go by ids.
fn with_avro_names(spec: &PartitionSpec) -> Result<PartitionSpec> {
    let escape = |(at, character): (usize, char)| match character {
        '0'..='9' if at == 0 => format!("_{character}"),
        '0'..='9' | 'a'..='z' | 'A'..='Z' | '_' => character.to_string(),
        _ => format!("_x{:X}", u32::from(character)),
    };
    let mut json = serde_json::to_value(spec).map_err(Error::data)?;
    for (at, field) in spec.fields().iter().enumerate() {
        json["fields"][at]["name"] =
            field.name.char_indices().map(escape).collect::<String>().into();
    }
    serde_json::from_value(json).map_err(Error::data)
}
