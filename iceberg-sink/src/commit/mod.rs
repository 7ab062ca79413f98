//! Makes written files the table's next snapshot, whatever other writers do meanwhile.

mod manifests;
mod summary;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use change_stream::Offsets;
use iceberg::TableRequirement;
use iceberg::spec::{DataFile, FormatVersion, MAIN_BRANCH, ManifestFile, ManifestListWriter};
use iceberg::spec::{Snapshot, Summary};
use iceberg::table::Table;
use lake_store::{Clock, Contention, Patience};

use crate::catalog::{Catalog, Change};
use crate::data::WriteLayout;
use crate::offsets::KnownOffsets;
use crate::{Error, OutputMode, Result};
use manifests::Manifests;

/// How long a catalog or a store may keep failing within one call.
const GIVE_UP_AFTER: Duration = Duration::from_secs(25);

#[derive(Debug)]
pub(crate) struct Commit {
    /// The same in every attempt, so that one whose reply was lost is recognised.
    snapshot_id: i64,
    layout: Arc<WriteLayout>,
    mode: OutputMode,
    files: Vec<DataFile>,
    known_offsets: KnownOffsets,
    offsets: Offsets,
}

#[derive(Debug)]
pub(crate) struct Landed {
    pub(crate) table: Table,
    /// `None` if an earlier call, which was dropped, has brought the table to these offsets.
    pub(crate) snapshot_id: Option<i64>,
    pub(crate) retries: u32,
}

impl Commit {
    pub(crate) fn new(
        layout: Arc<WriteLayout>,
        mode: OutputMode,
        files: Vec<DataFile>,
        known_offsets: KnownOffsets,
        offsets: Offsets,
    ) -> Self {
        Self {
            snapshot_id: rand::random_range(1..i64::MAX),
            layout,
            mode,
            files,
            known_offsets,
            offsets,
        }
    }

    pub(crate) async fn land(self, catalog: Arc<Catalog>, mut table: Table) -> Result<Landed> {
        let (mut races, mut failures) =
            (Contention::default(), Patience::new(GIVE_UP_AFTER).retries());
        let mut retries = 0;
        loop {
            let attempt = async {
                if retries > 0 {
                    table = catalog.refresh(&table).await?;
                }
                self.attempt(&catalog, &table, retries).await
            };
            match attempt.await {
                Ok(Some(landed)) => return Ok(landed),
                Ok(None) if races.try_again().await => {}
                Ok(None) => return Err(Error::unavailable("other writers kept committing first")),
                Err(error) => failures.wait_after("commit", error).await?,
            }
            retries += 1;
        }
    }

    /// `None` if another writer got in first.
    async fn attempt(
        &self,
        catalog: &Catalog,
        table: &Table,
        retries: u32,
    ) -> Result<Option<Landed>> {
        let landed = |table, snapshot_id| Landed { table, snapshot_id, retries };
        if table.metadata().snapshot_by_id(self.snapshot_id).is_some() {
            return Ok(Some(landed(table.clone(), Some(self.snapshot_id))));
        }
        let Some(properties) = self.known_offsets.properties(table.metadata(), &self.offsets)?
        else {
            return Ok(Some(landed(table.clone(), None)));
        };
        let change = self.change(table, properties).await?;
        Ok(catalog.commit(table, change).await?.map(|table| landed(table, Some(self.snapshot_id))))
    }

    async fn change(&self, table: &Table, properties: HashMap<String, String>) -> Result<Change> {
        let metadata = table.metadata();
        let mut manifests = Manifests::new(table, &self.layout, self.snapshot_id);
        let list = match self.mode {
            OutputMode::Append => manifests.append(&self.files).await?,
            OutputMode::Complete => manifests.replace(&self.files).await?,
        };
        let mut summary = summary::of(self.mode, &manifests.changes, metadata.current_snapshot());
        summary.additional_properties.extend(properties.clone());

        // The builder moves the branch without changing the retention that is set for it.
        let snapshot = self.snapshot(table, list, summary).await?;
        let built = metadata
            .clone()
            .into_builder(table.metadata_location().map(str::to_owned))
            .set_branch_snapshot(snapshot, MAIN_BRANCH)?
            .set_properties(properties)?
            .build()?;
        // Offsets change only with a snapshot, so this guards them too.
        let requirements = vec![
            TableRequirement::UuidMatch { uuid: metadata.uuid() },
            TableRequirement::RefSnapshotIdMatch {
                r#ref: MAIN_BRANCH.to_owned(),
                snapshot_id: metadata.current_snapshot_id(),
            },
        ];
        Ok(Change { requirements, built })
    }

    async fn snapshot(
        &self,
        table: &Table,
        manifests: Vec<ManifestFile>,
        summary: Summary,
    ) -> Result<Snapshot> {
        let (metadata, id) = (table.metadata(), self.snapshot_id);
        let (parent, sequence, first_row) = (
            metadata.current_snapshot_id(),
            metadata.next_sequence_number(),
            metadata.next_row_id(),
        );
        let location =
            format!("{}/snap-{id}-{}.avro", metadata.metadata_location()?, uuid::Uuid::new_v4());
        let output = table.file_io().new_output(&location)?.writer().await?;
        let mut list = match metadata.format_version() {
            // As version 1, the `iceberg` crate writes a list without its counts of files, on which
            // Spark fails. Version 2 only adds fields, so it serves wherever the counts are known.
            FormatVersion::V1 if manifests.iter().any(|it| it.added_files_count.is_none()) => {
                ManifestListWriter::v1(output, id, parent)
            }
            FormatVersion::V1 | FormatVersion::V2 => {
                ManifestListWriter::v2(output, id, parent, sequence)
            }
            FormatVersion::V3 => {
                ManifestListWriter::v3(output, id, parent, sequence, Some(first_row))
            }
        };
        list.add_manifests(manifests.into_iter())?;
        let next_row = list.next_row_id();
        list.close().await?;

        let snapshot = Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent)
            .with_sequence_number(sequence)
            .with_schema_id(metadata.current_schema_id())
            // A snapshot may not be dated before another writer's, whose clock may be ahead.
            .with_timestamp_ms(Clock::default().now_millis().max(metadata.last_updated_ms()))
            .with_manifest_list(location)
            .with_summary(summary);
        Ok(match next_row {
            Some(next_row) => snapshot.with_row_range(first_row, next_row - first_row).build(),
            None => snapshot.build(),
        })
    }
}
