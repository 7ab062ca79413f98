//! Attempts at one commit, each planned against the table as it then is.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::TryStreamExt;
use roaring::RoaringBitmap;

use super::changes::Changes;
use super::options::Options;
use super::plan::{ColumnSources, Plan};
use super::row_ages::RowAges;
use super::rules::Rules;
use super::{Commit, DELETES_TXN, MergeReport, RememberedDeletes};
use crate::files::{
    DataFile, FileWriter, Label, Source, WrittenVectors, load_vectors, rewrite, write_vectors,
};
use crate::log::{Backoff, Cdc, Definition, Snapshot, Table, Transaction, properties};
use crate::reader::live_rows;
use crate::schema::Layout;
use crate::shard::Share;
use crate::task::{blocking, in_order};
use crate::{Error, Result};

/// Which keys are brought into the fold besides those of the commit's changes.
#[derive(Debug)]
pub(super) enum Touched {
    None,
    /// Those that the table has more than once.
    Duplicates {
        needs_newest: bool,
    },
}

/// One commit in the making. What an attempt has written is used again if the next would write the same.
pub(super) struct Attempts<'a> {
    options: &'a Arc<Options>,
    commit: &'a Commit,
    touched: Touched,
    deletes: &'a mut RememberedDeletes,
    /// The changes, with the layout of the table that they were taken in for.
    intake: Option<(Arc<Layout>, Arc<Rules>, Arc<Changes>)>,
    new_files: Option<(Vec<ColumnSources>, Vec<Arc<DataFile>>)>,
    removal: Option<Removal>,
}

/// What stands in for the files that lose rows.
struct Removal {
    rows: Vec<(Arc<DataFile>, Vec<u32>)>,
    replacements: Vec<Arc<DataFile>>,
    /// The size of the vectors, if the replacements are the same files with new ones.
    vector_bytes: Option<u64>,
}

/// What a plan rests on, besides the files.
struct Premises {
    definition: Definition,
    txns: Vec<(String, Option<i64>)>,
}

impl Premises {
    fn of(table: &Snapshot, commit: &Commit) -> Self {
        let streams = commit.offsets.keys().map(String::as_str).chain([DELETES_TXN]);
        let txns = streams.map(|stream| (stream.to_owned(), table.txns.get(stream).copied()));
        Self { definition: table.definition.clone(), txns: txns.collect() }
    }

    fn hold_for(&self, table: &Snapshot) -> bool {
        Arc::ptr_eq(&self.definition.layout, table.layout())
            && self.definition.protocol == table.definition.protocol
            && self.txns.iter().all(|(stream, offset)| table.txns.get(stream) == offset.as_ref())
    }
}

impl<'a> Attempts<'a> {
    pub(super) fn new(
        options: &'a Arc<Options>,
        commit: &'a Commit,
        touched: Touched,
        deletes: &'a mut RememberedDeletes,
    ) -> Self {
        Self { options, commit, touched, deletes, intake: None, new_files: None, removal: None }
    }

    pub(super) async fn run(mut self, table: &mut Table) -> Result<MergeReport> {
        let mut backoff = Backoff::default();
        table.catch_up_if_stale().await?;
        loop {
            match self.attempt(table, &mut backoff).await {
                Ok(Some(report)) => {
                    return Ok(MergeReport { retries: backoff.failures(), ..report });
                }
                Ok(None) => {}
                // Another writer may have replaced a file and vacuumed it since we last looked.
                Err(Error::Storage(object_store::Error::NotFound { .. }))
                    if table.catch_up().await? => {}
                Err(error) => return Err(error),
            }
            backoff.pause_or_ask_for_turn(table).await?;
        }
    }

    /// `None` if another writer has changed the table since the attempt began.
    async fn attempt(
        &mut self,
        table: &mut Table,
        backoff: &mut Backoff,
    ) -> Result<Option<MergeReport>> {
        let Some(mut txns) = self.commit.txns(table)? else {
            return Ok(Some(MergeReport { is_replay: true, ..MergeReport::default() }));
        };
        self.commit.check_generation(table)?;
        let snapshot = &table.snapshot;
        let (rules, changes) = self.take_in(snapshot).await?;
        if !rules.sequence.is_empty() {
            self.deletes.follow(&self.options.location, snapshot).await?;
        }
        let drops_all_files = changes.has_truncate() && !truncates_row_by_row(&rules);
        let (mut files, premises) = (snapshot.live_files(), Premises::of(snapshot, self.commit));
        let mut plan =
            Plan::new(rules.clone(), changes.clone(), &files, self.deletes, None).await?;
        let needs_newest = match self.touched {
            _ if !rules.sequence.is_empty() => false,
            Touched::Duplicates { needs_newest } => needs_newest && changes.keys.len() > 0,
            Touched::None => plan.keeps_value_of_duplicate(),
        };
        if needs_newest {
            let ages = RowAges::read(&table.log, snapshot).await?;
            plan = Plan::new(rules.clone(), changes, &files, self.deletes, Some(&ages)).await?;
        }
        let plan = Arc::new(plan);
        let rejections = plan.rejections();
        if !rejections.is_empty() {
            // A row may have been rejected for want of a key that another writer has just added.
            return if table.catch_up().await? {
                Ok(None)
            } else {
                Err(Error::RejectedRows(rejections))
            };
        }

        if !table.exists()
            && !table
                .try_commit(&Transaction { operation: "CREATE TABLE", ..Transaction::default() })
                .await?
        {
            return Ok(None);
        }
        let (snapshot, mut report) = (&table.snapshot, plan.report());
        let removed_rows = if drops_all_files { Vec::new() } else { plan.removed_rows() };
        let removed = if drops_all_files {
            report.inserted_rows += std::mem::take(&mut report.updated_rows);
            report.deleted_rows =
                crate::reader::count_rows(&self.options.location, snapshot).await?;
            snapshot.live_files()
        } else {
            removed_rows.iter().map(|(file, _)| file.clone()).collect()
        };
        if !removed.is_empty() {
            rules.definition.check_allows_removal()?;
        }
        // Whole files that come and go tell readers of the feed all there is.
        let with_feed = rules.definition.records_changes() && !removed_rows.is_empty();
        let to_remember = plan.deletes_to_remember()?;
        let remember = async {
            match to_remember {
                Some(columns) => self.deletes.with(&rules, columns).await.map(Some),
                None => Ok(None),
            }
        };
        let ((new_files, change_files), removal, deletes, anchor) = futures::try_join!(
            write_rows(&plan, with_feed, &mut self.new_files),
            remove_rows(&rules, removed_rows, &mut self.removal),
            remember,
            table.check_anchor(),
        )?;

        let rewritten = removal.replacements.iter().filter(|_| removal.vector_bytes.is_none());
        let sizes: Vec<_> = new_files.iter().chain(rewritten).map(|file| file.add.size).collect();
        report.written_files = sizes.len() as u64;
        report.written_bytes = sizes
            .into_iter()
            .chain(removal.vector_bytes)
            .chain(change_files.iter().map(|file| file.size))
            .sum();
        let added = [&new_files[..], &removal.replacements].concat();
        txns.extend(deletes.as_ref().map(RememberedDeletes::txn));
        let definition = rules.alters_table.then(|| rules.definition.clone());
        let mut transaction = Transaction {
            operation: "MERGE",
            data_change: true,
            definition,
            txns,
            removed,
            added,
            change_files,
        };
        if transaction.is_empty() {
            // With no commit to collide, only a look at the log shows that the plan still holds.
            return Ok((!table.catch_up().await?).then_some(report));
        }
        if deletes.is_none() && rules.layout().property(properties::TXN_RETENTION).is_some() {
            // The first release wrote it without the date that keeps it from expiring.
            transaction
                .txns
                .extend(snapshot.txns.get_key_value(DELETES_TXN).map(|(id, &it)| (id.clone(), it)));
        }
        let mut has_landed = table.try_commit_at(anchor, &transaction).await?;
        // To plan again for each of a busy rival's commits would starve a large commit.
        while !has_landed {
            let snapshot = &table.snapshot;
            let needs_uniting = transaction.removed.iter().any(|file| {
                !snapshot.files.get(&file.add.path).is_some_and(|it| Arc::ptr_eq(it, file))
            });
            let may_hold = matches!(self.touched, Touched::None)
                && premises.hold_for(snapshot)
                && (rules.definition.allows_vectors() || !needs_uniting);
            if !may_hold || !plan.holds_for(&files, snapshot).await? {
                return Ok(None);
            }
            files = snapshot.live_files();
            let checked_version = snapshot.version;
            match needs_uniting {
                true => backoff.pause_or_ask_for_turn(table).await?,
                false => backoff.pause().await?,
            }
            let snapshot = &table.snapshot;
            if snapshot.version != checked_version {
                // Asking for a turn has brought in commits that the plan was not checked against.
                continue;
            }
            if needs_uniting {
                // The rival deleted other rows of our files, so its vectors and ours are united.
                let as_now = |(file, rows): (Arc<DataFile>, _)| {
                    Some((snapshot.files.get(&file.add.path)?.clone(), rows))
                };
                let rows: Vec<_> = plan.removed_rows().into_iter().filter_map(as_now).collect();
                transaction.removed = rows.iter().map(|(file, _)| file.clone()).collect();
                let removal = remove_rows(&rules, rows, &mut self.removal).await?;
                transaction.added = [&new_files[..], &removal.replacements].concat();
            }
            has_landed = table.try_commit(&transaction).await?;
        }
        if let Some(deletes) = deletes {
            *self.deletes = deletes;
        }
        Ok(Some(MergeReport { version: Some(table.snapshot.version), ..report }))
    }

    async fn take_in(&mut self, snapshot: &Snapshot) -> Result<(Arc<Rules>, Arc<Changes>)> {
        if let Some((layout, rules, changes)) = &self.intake
            && Arc::ptr_eq(layout, snapshot.layout())
            && rules.definition.protocol == snapshot.definition.protocol
        {
            return Ok((rules.clone(), changes.clone()));
        }
        (self.intake, self.new_files, self.removal) = (None, None, None);
        let schemas = self.commit.batches.iter().map(|batch| batch.schema_ref().as_ref());
        let rules = Rules::new(self.options, &snapshot.definition, schemas)?;
        let location = &self.options.location;
        let changes = self.changes_after(&rules, Vec::new()).await?;
        let touched = match self.touched {
            Touched::Duplicates { .. } => vec![
                crate::reader::check_key(location, snapshot, &rules.key).await?.duplicated_keys,
            ],
            Touched::None if changes.has_truncate() && truncates_row_by_row(&rules) => {
                let key_columns =
                    snapshot.layout().positions(&self.options.primary_key, "a key column")?;
                let keys = live_rows(location, snapshot, &key_columns);
                keys.and_then(|keys| std::future::ready(own_keys(&rules, keys)))
                    .try_collect()
                    .await?
            }
            Touched::None => {
                self.intake = Some((snapshot.layout().clone(), rules.clone(), changes.clone()));
                return Ok((rules, changes));
            }
        };
        Ok((rules.clone(), self.changes_after(&rules, touched).await?))
    }

    async fn changes_after(
        &self,
        rules: &Arc<Rules>,
        touched: Vec<RecordBatch>,
    ) -> Result<Arc<Changes>> {
        let (rules, commit) = (rules.clone(), self.commit.clone());
        blocking(move || {
            let changes = Changes::new(&rules, &touched, &commit.batches, &commit.skipped_rows)?;
            if let Some(share) = &rules.options.share {
                share.admit(changes.rows.project(&rules.key)?.columns())?;
                changes.previous_keys.iter().try_for_each(|previous| share.admit(previous))?;
            }
            Ok(Arc::new(changes))
        })
        .await
    }
}

/// Those of `keys` that a sharded sink looks after.
fn own_keys(rules: &Rules, keys: RecordBatch) -> Result<RecordBatch> {
    let Some(share) = &rules.options.share else { return Ok(keys) };
    let shards = share.assign(keys.columns())?;
    let is_own: BooleanArray = shards.iter().map(|&shard| Some(shard == share.index())).collect();
    Ok(filter_record_batch(&keys, &is_own)?)
}

/// Whether dropping the files will not do: each row needs a flag or a remembered delete, or some
/// are another shard's.
fn truncates_row_by_row(rules: &Rules) -> bool {
    rules.soft_deletes().is_some() || !rules.sequence.is_empty() || rules.options.share.is_some()
}

async fn write_rows(
    plan: &Arc<Plan>,
    with_feed: bool,
    written: &mut Option<(Vec<ColumnSources>, Vec<Arc<DataFile>>)>,
) -> Result<(Vec<Arc<DataFile>>, Vec<Cdc>)> {
    let sources = plan.column_sources();
    let reusable =
        written.as_ref().filter(|(earlier, _)| *earlier == sources).map(|(_, files)| files.clone());
    if let Some(files) = reusable.clone().filter(|_| !with_feed) {
        return Ok((files, Vec::new()));
    }
    let kept_sources = sources.iter().all(ColumnSources::is_from_changes).then(|| sources.clone());
    let (writer, values) = (plan.rules.writer(), plan.values(sources, with_feed).await?);
    let data_files = async {
        match reusable {
            Some(files) => Ok(files),
            None => {
                let label =
                    Label { is_full: false, shard: writer.strict_share().map(Share::index) };
                let writes = writer
                    .pieces(&values.new_rows)
                    .into_iter()
                    .map(|piece| writer.write(piece, label));
                Ok(in_order(writer.memory.workers(), writes).await?.concat())
            }
        }
    };
    let pieces = values.feed_rows.iter().flat_map(|(rows, partition)| {
        writer.pieces(rows).into_iter().map(move |piece| (piece, partition.clone()))
    });
    let change_files =
        in_order(writer.memory.workers(), pieces.map(|(rows, at)| writer.write_changes(rows, at)));
    let (files, change_files) = futures::try_join!(data_files, change_files)?;
    *written = kept_sources.map(|sources| (sources, files.clone()));
    Ok((files, change_files.concat()))
}

async fn remove_rows<'a>(
    rules: &Rules,
    rows: Vec<(Arc<DataFile>, Vec<u32>)>,
    written: &'a mut Option<Removal>,
) -> Result<&'a Removal> {
    let is_same = |earlier: &Removal| {
        earlier.rows.len() == rows.len()
            && earlier.rows.iter().zip(&rows).all(|(a, b)| Arc::ptr_eq(&a.0, &b.0) && a.1 == b.1)
    };
    let removal = match written.take().filter(is_same) {
        Some(earlier) => earlier,
        None if rules.definition.allows_vectors() => {
            let WrittenVectors { files, bytes } =
                write_vectors(&rules.options.location, rows.clone()).await?;
            Removal { rows, replacements: files, vector_bytes: Some(bytes) }
        }
        None => Removal {
            replacements: rewrite_without(&rules.writer(), rows.clone()).await?,
            rows,
            vector_bytes: None,
        },
    };
    Ok(written.insert(removal))
}

/// Copies each file without the given rows.
pub(super) async fn rewrite_without(
    writer: &FileWriter,
    rows: Vec<(Arc<DataFile>, Vec<u32>)>,
) -> Result<Vec<Arc<DataFile>>> {
    let files: Vec<_> = rows.iter().map(|(file, _)| file.clone()).collect();
    let vectors = load_vectors(&writer.location, &files).await?;
    let rewrites = rows.into_iter().zip(vectors).map(|((file, rows), earlier)| {
        let deleted = Arc::new(earlier.as_ref() | RoaringBitmap::from_iter(rows));
        rewrite(writer, vec![Source { file, deleted }])
    });
    let rewrites = in_order(writer.memory.workers(), rewrites).await?;
    Ok(rewrites.iter().flat_map(|rewrite| rewrite.files()).collect())
}
