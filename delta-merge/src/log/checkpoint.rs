//! Checkpoints, which the Delta kernel finds, reads and writes in all their forms.

use arrow::array::{Array, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::json::WriterBuilder;
use arrow::json::writer::LineDelimited;
use delta_kernel::actions::get_commit_schema;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::log_segment::LogSegment;

use super::Log;
use super::actions::{Action, parse_lines};
use crate::error::from_kernel;
use crate::task::blocking;
use crate::{Error, Result};

/// Where a replay of the log starts and ends.
#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) checkpoint_version: Option<u64>,
    pub(crate) checkpoint_actions: Vec<Action>,
    pub(crate) end_version: u64,
}

impl Segment {
    /// The commits that follow the checkpoint.
    pub(crate) fn commit_versions(&self) -> std::ops::RangeInclusive<u64> {
        self.checkpoint_version.map_or(0, |version| version + 1)..=self.end_version
    }
}

impl Log {
    /// Reads the actions of the given `kinds` from the last checkpoint up to `version`, or up to
    /// the end of the log. `None` if the log is empty.
    pub(crate) async fn segment(
        &self,
        version: Option<u64>,
        kinds: &'static [&'static str],
    ) -> Result<Option<Segment>> {
        let engine = self.store.engine(None);
        let log_root =
            self.store.root_url().join("_delta_log/").map_err(|cause| Error::Data(cause.into()))?;
        let outcome = blocking(move || {
            let storage = engine.storage_handler();
            let mut segment = LogSegment::for_snapshot(
                storage.as_ref(),
                log_root,
                Vec::new(),
                version,
                Default::default(),
                None,
            )
            .map_err(from_kernel)?;
            // The commits are replayed by the same code that follows other writers later.
            segment.listed.ascending_commit_files.clear();
            segment.listed.ascending_compaction_files.clear();
            let schema = get_commit_schema().project(kinds).map_err(from_kernel)?;
            let mut checkpoint_actions = Vec::new();
            for batch in segment.read_actions(engine.as_ref(), schema).map_err(from_kernel)? {
                let batch =
                    batch.and_then(|batch| ArrowEngineData::try_from_engine_data(batch.actions));
                checkpoint_actions.extend(to_actions(batch.map_err(from_kernel)?.record_batch())?);
            }
            let (checkpoint_version, end_version) =
                (segment.checkpoint_version, segment.end_version);
            Ok(Segment { checkpoint_version, checkpoint_actions, end_version })
        })
        .await;
        match outcome {
            Ok(segment) => Ok(Some(segment)),
            // The kernel has no error of its own for an empty log.
            Err(Error::Data(cause)) if cause.to_string().contains("No files in log segment") => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn write_checkpoint(&self, version: u64) -> Result<()> {
        let (engine, root) = (self.store.engine(None), self.store.root_url().clone());
        blocking(move || {
            let snapshot = delta_kernel::Snapshot::builder_for(root)
                .at_version(version)
                .build(engine.as_ref());
            snapshot
                .and_then(|snapshot| snapshot.checkpoint(engine.as_ref(), None))
                .map_err(from_kernel)?;
            Ok(())
        })
        .await
    }
}

fn to_actions(rows: &arrow::array::RecordBatch) -> Result<Vec<Action>> {
    let wanted =
        rows.columns().iter().fold(BooleanBuffer::new_unset(rows.num_rows()), |wanted, column| {
            column.nulls().map_or_else(
                || BooleanBuffer::new_set(rows.num_rows()),
                |nulls| &wanted | nulls.inner(),
            )
        });
    // Explicit nulls keep a NULL partition value in its map.
    let mut json =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    json.write(&filter_record_batch(rows, &BooleanArray::new(wanted, None))?)?;
    json.finish()?;
    parse_lines(&json.into_inner()).map_err(|cause| Error::damaged("the log's checkpoint", cause))
}
