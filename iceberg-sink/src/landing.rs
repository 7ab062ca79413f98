//! Makes a commit the table's next snapshot, whatever other writers do meanwhile.

use std::collections::BTreeSet;
use std::sync::Arc;

use change_stream::{Batch, Offsets};
use tokio::sync::Mutex;

use crate::catalog::Version;
use crate::format::{Content, ContentFile};
use crate::offsets::KnownOffsets;
use crate::table::{Attempts, Edit, Head, Operation};
use crate::update::{Merge, Merged, RememberedDeletes};
use crate::{OutputMode, Result, WriteReport};

pub(crate) enum Work<'a> {
    /// Files that are stored, and that fit any version of the table.
    Add(Vec<Arc<ContentFile>>),
    /// Changes, which are applied anew to each version that is tried. So nothing that another writer has
    /// added, deleted or compacted is missed.
    Merge { batches: &'a [Batch], skipped_rows: &'a BTreeSet<usize> },
}

pub(crate) struct Landing<'a> {
    work: Work<'a>,
    offsets: &'a Offsets,
    known_offsets: &'a KnownOffsets,
    remembered: &'a mut RememberedDeletes,
    attempts: Attempts,
    /// Of the last attempt.
    report: WriteReport,
}

impl<'a> Landing<'a> {
    pub(crate) fn new(
        work: Work<'a>,
        offsets: &'a Offsets,
        known_offsets: &'a KnownOffsets,
        remembered: &'a mut RememberedDeletes,
    ) -> Self {
        Self {
            work,
            offsets,
            known_offsets,
            remembered,
            attempts: Attempts::new(),
            report: WriteReport::default(),
        }
    }

    pub(crate) async fn run(mut self, head: &Mutex<Head>) -> Result<(WriteReport, Version)> {
        loop {
            let mut head = head.lock().await;
            let outcome = self
                .attempt(&mut head)
                .await
                .map(|report| report.map(|it| (it, head.version.clone())));
            drop(head);
            if let Some((report, version)) = self.attempts.landed_or_wait(outcome).await? {
                return Ok((WriteReport { retries: self.attempts.retries, ..report }, version));
            }
        }
    }

    /// `None` if another writer got in first.
    async fn attempt(&mut self, head: &mut Head) -> Result<Option<WriteReport>> {
        let snapshot_id = self.attempts.snapshot_id;
        if self.attempts.retries > 0 {
            head.catch_up().await?;
            if head.version.metadata.snapshot(snapshot_id).is_some() {
                return Ok(Some(self.report.clone()));
            }
        }
        // An earlier call, which was dropped, may have brought the table to these offsets.
        let Some(offsets) = self.known_offsets.properties(&head.version.metadata, self.offsets)?
        else {
            return Ok(Some(WriteReport { is_replay: true, ..WriteReport::default() }));
        };
        let Merged { mut change, mut edit, uploads, report, remembered, written, obsolete } =
            self.prepare(head).await?;
        change.properties.extend(offsets.clone());
        (edit.snapshot_id, edit.notes) = (snapshot_id, offsets);
        let changes_files = !edit.added.is_empty() || !edit.removed.is_empty() || edit.removes_all;
        if !changes_files && change.properties.is_empty() && change.schemas.is_empty() {
            return Ok(Some(report));
        }
        self.report = WriteReport { snapshot_id: Some(snapshot_id), ..report };
        edit.added.iter().for_each(|(file, _)| count(file, &mut self.report));

        let has_landed = head.try_commit(change, Some(&edit), uploads).await?;
        head.version.storage.delete_all(if has_landed { obsolete } else { written }).await;
        if has_landed {
            *self.remembered = remembered;
        }
        Ok(has_landed.then(|| self.report.clone()))
    }

    async fn prepare(&mut self, head: &mut Head) -> Result<Merged> {
        let files = match &self.work {
            Work::Merge { batches, skipped_rows } => {
                return Merge::new(head, self.remembered).await?.run(batches, skipped_rows).await;
            }
            Work::Add(files) => files,
        };
        let removes_all = head.options.mode == OutputMode::Complete;
        let operation = if removes_all { Operation::Overwrite } else { Operation::Append };
        let edit = Edit {
            operation,
            removes_all,
            added: files.iter().map(|it| (it.clone(), None)).collect(),
            ..Edit::default()
        };
        let report = WriteReport {
            change_count: files.iter().map(|it| it.record_count).sum(),
            ..WriteReport::default()
        };
        Ok(Merged { edit, report, ..Merged::default() })
    }
}

fn count(file: &ContentFile, report: &mut WriteReport) {
    if file.content == Content::Data {
        report.row_count += file.record_count;
        report.written_files += 1;
        report.written_bytes += file.size;
    } else {
        report.delete_bytes += file.content_size();
    }
}
