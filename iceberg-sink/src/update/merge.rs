//! Plays a commit's changes over one version of the table, a piece at a time.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::compute::{interleave, take};
use arrow::datatypes::DataType;
use change_stream::{Batch, Rejection};
use futures::TryStreamExt;
use key_index::{
    ChangeRows, ColumnSources, Folded, NULL_IN_NOT_NULL, Roles, Sequences, StoredState,
    deletes_to_remember, fold, places_of, replaced_rows,
};
use roaring::RoaringBitmap;

use super::changes::{Piece, roles};
use super::evolution::Evolution;
use super::found::StoredRows;
use super::{ColumnRecord, RememberedDeletes};
use crate::catalog::Version;
use crate::data::{FileWriters, Layout, NewFiles, Reader, Rows, rewrite, write_deletes};
use crate::format::MetadataUpdate;
use crate::options::Options;
use crate::storage::Uploads;
use crate::table::{Draft, Edit, Head};
use crate::task::{blocking, off_runtime};
use crate::{Error, Result, WriteReport};

pub(crate) struct Merge {
    options: Arc<Options>,
    base: Version,
    layout: Arc<Layout>,
    change: MetadataUpdate,
    draft: Draft,
    record: ColumnRecord,
    remembered: RememberedDeletes,
    /// The files of remembered deletes that the base has.
    earlier_remembered: Vec<String>,
    /// The last piece's new rows, which are encoded beside the deletes if no piece follows.
    unwritten: Option<RecordBatch>,
    uploads: Uploads,
    /// The files that are stored already.
    stored: Vec<String>,
    /// Of the pieces so far.
    row_count: usize,
    rejections: Vec<Rejection>,
    report: WriteReport,
}

/// A commit that is ready to be tried.
#[derive(Default)]
pub(crate) struct Merged {
    pub(crate) change: MetadataUpdate,
    pub(crate) edit: Edit,
    pub(crate) uploads: Uploads,
    pub(crate) report: WriteReport,
    pub(crate) remembered: RememberedDeletes,
    /// The files to delete if it does not land, and those to delete if it does.
    pub(crate) written: Vec<String>,
    pub(crate) obsolete: Vec<String>,
}

impl Merge {
    pub(crate) async fn new(head: &mut Head, remembered: &RememberedDeletes) -> Result<Self> {
        let (options, base, contents) =
            (head.options.clone(), head.version.clone(), head.contents().await?);
        if contents.files.iter().any(|it| it.has_equality_deletes) {
            return Err(Error::Unsupported(format!(
                "the table `{}` has equality deletes, which update mode does not apply; rewrite its data files first, as Spark's \
                 `rewrite_data_files` does with `rewrite-all`",
                head.name
            )));
        }
        let remembered = remembered.followed_by(&base.metadata, &options)?;
        Ok(Self {
            layout: head.layout()?,
            change: MetadataUpdate::default(),
            draft: Draft::of(contents),
            record: ColumnRecord {
                sequence_fields: options.sequence.clone(),
                ..ColumnRecord::of(&base.metadata)?
            },
            earlier_remembered: remembered.paths(),
            remembered,
            unwritten: None,
            uploads: Vec::new(),
            stored: Vec::new(),
            row_count: 0,
            rejections: Vec::new(),
            report: WriteReport::default(),
            options,
            base,
        })
    }

    pub(crate) async fn run(
        mut self,
        batches: &[Batch],
        skipped_rows: &BTreeSet<usize>,
    ) -> Result<Merged> {
        let error = match self.take_all(batches, skipped_rows).await {
            Ok(()) if self.rejections.is_empty() => return self.finish().await,
            Ok(()) => Error::RejectedRows(self.rejections),
            Err(error) => error,
        };
        self.base.storage.delete_all(self.stored).await;
        Err(error)
    }

    async fn take_all(&mut self, batches: &[Batch], skipped_rows: &BTreeSet<usize>) -> Result<()> {
        let (mut piece, mut bytes) = (Vec::<RecordBatch>::new(), 0);
        for batch in batches {
            let mut parts = batch.rows();
            while let Some(rows) =
                parts.try_next().await.map_err(|cause| Error::Input(cause.into()))?
            {
                // A batch with no columns brings only offsets.
                if rows.num_columns() == 0 {
                    continue;
                }
                if piece.first().is_some_and(|it| it.schema() != rows.schema())
                    || bytes >= self.options.memory.piece_bytes()
                {
                    bytes = 0;
                    self.take(std::mem::take(&mut piece), skipped_rows).await?;
                }
                bytes += rows.get_array_memory_size();
                piece.push(rows);
            }
        }
        self.take(piece, skipped_rows).await
    }

    /// `batches` have one schema.
    async fn take(
        &mut self,
        batches: Vec<RecordBatch>,
        skipped_rows: &BTreeSet<usize>,
    ) -> Result<()> {
        let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(()) };
        self.store_earlier_pieces().await?;
        let (first_row, (definition, options)) =
            (self.row_count, (self.layout.definition.clone(), self.options.clone()));
        self.row_count += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        let skipped_rows: BTreeSet<_> =
            skipped_rows.range(first_row..self.row_count).map(|it| it - first_row).collect();
        self.report.change_count += (self.row_count - first_row - skipped_rows.len()) as u64;

        let mut evolution = Evolution::of(&definition, &options);
        let piece = Piece {
            batches,
            destinations: evolution.follow(&schema, &mut self.record)?,
            skipped_rows,
        };
        self.adopt(evolution).await?;
        let (mut roles, mut changes) = self.read(&piece, Vec::new()).await?;
        let has_allowed_null = options.follows() && self.allow_nulls(&changes.rejections).await?;
        // Each row that a truncate deletes must be remembered with its sequence value.
        let truncates_row_by_row = changes.has_truncate() && !roles.sequence.is_empty();
        if has_allowed_null || truncates_row_by_row {
            let touched = if truncates_row_by_row { self.all_keys().await? } else { Vec::new() };
            (roles, changes) = self.read(&piece, touched).await?;
        }
        drop(piece);
        let rejections = self.apply(roles, changes).await?;
        self.rejections.extend(
            rejections
                .into_iter()
                .map(|it| Rejection::new(first_row + it.row, it.column, it.problem)),
        );
        Ok(())
    }

    /// Whether the schema has changed.
    async fn adopt(&mut self, evolution: Evolution<'_>) -> Result<bool> {
        let Some(schema) = evolution.schema()? else { return Ok(false) };
        self.change.schemas.push(schema);
        self.layout = Layout::of(
            &self.change.with_schemas(&self.base.metadata)?,
            &self.base.storage,
            &self.options,
        )?;
        if !evolution.fills.is_empty() {
            let old_files = self.draft.files.clone();
            self.draft.drop_if(|_| true);
            for file in old_files {
                let rewritten =
                    off_runtime(rewrite(self.layout.clone(), vec![file], evolution.fills.clone()))
                        .await?;
                self.stored.extend(rewritten.files.iter().map(|it| it.path.to_string()));
                self.draft.add(rewritten.files);
            }
        }
        Ok(true)
    }

    async fn allow_nulls(&mut self, rejections: &[Rejection]) -> Result<bool> {
        let (definition, options) = (self.layout.definition.clone(), self.options.clone());
        let mut evolution = Evolution::of(&definition, &options);
        let columns = rejections.iter().filter(|it| it.problem == NULL_IN_NOT_NULL);
        columns
            .filter_map(|it| definition.current_schema().field_id_by_name(&it.column))
            .for_each(|id| evolution.allow_null(id));
        self.adopt(evolution).await
    }

    async fn read(&self, piece: &Piece, touched: Vec<RecordBatch>) -> Result<(Roles, ChangeRows)> {
        let (piece, layout, roles) =
            (piece.clone(), self.layout.clone(), roles(&self.layout, &self.options)?);
        blocking(move || piece.read(&layout, &roles, &touched).map(|changes| (roles, changes)))
            .await
    }

    async fn all_keys(&self) -> Result<Vec<RecordBatch>> {
        let (reader, files) =
            (Reader::of_columns(&self.layout, &self.layout.key), self.draft.files.clone());
        off_runtime(async move {
            let mut keys = Vec::new();
            for file in &files {
                keys.extend(reader.read(file, Rows::Live).await?);
            }
            Ok(keys)
        })
        .await
    }

    /// Gives the rows that cannot be applied.
    async fn apply(&mut self, roles: Roles, changes: ChangeRows) -> Result<Vec<Rejection>> {
        let found = StoredRows::locate(&self.layout, &self.draft.files, &changes.keys).await?;
        let (mut state, mut stored_sequences, stored_keys) =
            (StoredState::default(), Vec::new(), found.keys());
        if !roles.sequence.is_empty() {
            let deletes =
                StoredRows::locate(&self.layout, &self.remembered.files, &changes.keys).await?;
            let (stored, deletes) = futures::try_join!(
                found.sequences(&roles.sequence),
                deletes.sequences(&roles.sequence)
            )?;
            (state.sequences, stored_sequences) =
                (Some(Sequences::new(&roles, &changes, &stored, deletes)?), stored.columns);
        }
        let (folded, roles, changes, stored_keys) = blocking(move || {
            Ok((fold(&roles, &changes, &stored_keys, &state), roles, changes, stored_keys))
        })
        .await?;
        if changes.has_truncate() && self.options.is_shared {
            return Err(Error::Unsupported(
                "a TRUNCATE from one shard would delete the rows of all".into(),
            ));
        }
        let drops_all_files = changes.has_truncate() && roles.sequence.is_empty();
        let rows = self.new_rows(&changes, &folded, &found, drops_all_files).await?;
        if let Some(deletes) = deletes_to_remember(&roles, &changes, &folded, &stored_sequences)? {
            let adding = std::mem::take(&mut self.remembered).with(
                self.layout.clone(),
                self.options.clone(),
                deletes,
            );
            let (remembered, uploads) = off_runtime(adding).await?;
            self.remembered = remembered;
            self.uploads.extend(uploads);
        }
        if drops_all_files {
            self.report.removed_rows +=
                self.draft.files.iter().map(|it| it.live_count()).sum::<u64>();
            self.draft.drop_if(|_| true);
        } else {
            let is_removed = Vec::from_iter(
                stored_keys.iter().map(|key| folded.outcomes[*key as usize].is_changed),
            );
            for (at, _, rows) in found.positions(&is_removed) {
                self.report.removed_rows += rows.len() as u64;
                self.draft.delete(at, RoaringBitmap::from_sorted_iter(rows).map_err(Error::data)?);
            }
        }
        self.report.late_change_count += folded.late_change_count;
        self.unwritten = Some(rows);
        Ok(folded.all_rejections(&changes))
    }

    /// Gathers the rows that the keys end with, reading the stored values that they keep.
    async fn new_rows(
        &self,
        changes: &ChangeRows,
        folded: &Folded,
        found: &StoredRows,
        drops_all_files: bool,
    ) -> Result<RecordBatch> {
        let (mut columns, stored_count) = (changes.rows.columns().to_vec(), found.keys().len());
        for group in ColumnSources::of(folded, columns.len()) {
            let is_wanted = group.stored_rows(stored_count);
            let (stored, places) = (
                found.fetch(&group.columns, &is_wanted).await?,
                group.places(&places_of(&is_wanted)),
            );
            for (&column, stored) in group.columns.iter().zip(stored.columns()) {
                columns[column] = interleave(&[changes.rows.column(column), stored], &places)?;
            }
        }
        // A row that replaces another takes over its id, and leaves its sequence number to the file's.
        let replaced =
            self.layout.has_lineage().then(|| replaced_rows(folded, stored_count, drops_all_files));
        let Some((is_wanted, places)) = replaced.filter(|(is_wanted, _)| is_wanted.contains(&true))
        else {
            return Ok(RecordBatch::try_new(self.layout.schema.clone(), columns)?);
        };
        let ids = found.row_ids(&is_wanted).await?;
        columns
            .extend([take(&ids, &places, None)?, new_null_array(&DataType::Int64, places.len())]);
        Ok(RecordBatch::try_new(self.layout.stored_schema.clone(), columns)?)
    }

    fn encode_rows(&mut self) -> impl Future<Output = Result<NewFiles>> + use<> {
        let (mut writers, rows) = (FileWriters::new(self.layout.clone()), self.unwritten.take());
        async move {
            let Some(rows) = rows else { return Ok(NewFiles::default()) };
            blocking(move || writers.write(&rows).and_then(|()| writers.finish())).await
        }
    }

    fn add(&mut self, new: NewFiles) {
        self.draft.add(new.files);
        self.uploads.extend(new.uploads);
    }

    /// The next piece may need to read their files.
    async fn store_earlier_pieces(&mut self) -> Result<()> {
        let new = self.encode_rows().await?;
        self.add(new);
        self.stored.extend(self.uploads.iter().map(|it| it.0.clone()));
        self.base.storage.put_new(std::mem::take(&mut self.uploads)).await
    }

    async fn finish(mut self) -> Result<Merged> {
        let (layout, deletions) = (self.layout.clone(), self.draft.deletions());
        let (new, deletes) = futures::try_join!(
            self.encode_rows(),
            blocking(move || write_deletes(&layout, &deletions))
        )?;
        self.add(new);
        self.uploads.extend(deletes.uploads);
        let (edit, remembered_paths) = (self.draft.edit(deletes.files), self.remembered.paths());
        if self.record != ColumnRecord::of(&self.base.metadata)? {
            self.change.properties.extend([self.record.property()]);
        }
        if remembered_paths != self.earlier_remembered {
            self.change.properties.extend([self.remembered.property()]);
        }
        let written = Vec::from_iter(
            self.stored.into_iter().chain(self.uploads.iter().map(|it| it.0.clone())),
        );
        let needed: HashSet<&str> = edit
            .added
            .iter()
            .map(|it| &*it.0.path)
            .chain(remembered_paths.iter().map(String::as_str))
            .collect();
        let obsolete = written
            .iter()
            .chain(&self.earlier_remembered)
            .filter(|it| !needed.contains(it.as_str()))
            .cloned()
            .collect();
        let Self { change, uploads, report, remembered, .. } = self;
        Ok(Merged { change, edit, uploads, report, remembered, written, obsolete })
    }
}
