//! Checkpoints that follow from the last one and from commits of ours alone.
//!
//! Most of a busy table's checkpoint is tombstones that the last one had too. The kernel decodes and
//! encodes them all each time. Here they lie in row groups of their own, which are copied as they are.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::BatchCoalescer;
use arrow::datatypes::{Int64Type, Schema};
use arrow::json::ReaderBuilder;
use bytes::Bytes;
use delta_kernel::actions::get_commit_schema;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use serde::Serialize;

use super::row_groups::RowGroupWriter;
use super::{Entry, Log};
use crate::error::from_kernel;
use crate::protocol::{Add, Definition, Domain, Remove, Txn, properties};
use crate::task::STORAGE_CONCURRENCY;
use crate::{Error, Result};

const GROUP_ROWS: usize = 8192;

/// What some commits add up to.
#[derive(Debug, Default)]
pub(super) struct NetChange {
    added: BTreeMap<String, Add>,
    removed: Vec<Remove>,
    txns: BTreeMap<String, i64>,
    domains: BTreeMap<String, Domain>,
}

pub(super) struct Checkpoint {
    pub(super) content: Vec<u8>,
    pub(super) action_count: i64,
    pub(super) file_count: usize,
}

/// Whether the table asks for nothing that only the kernel's checkpoints have.
pub(super) fn is_plain(definition: &Definition) -> bool {
    let is_set =
        |name: &String| name.starts_with("delta.checkpoint.") || name == properties::TXN_RETENTION;
    !definition.protocol.supports("v2Checkpoint")
        && !definition.layout.metadata.configuration.keys().any(is_set)
}

impl NetChange {
    /// `None` unless all the commits are by this crate, and only concern files, offsets and row ids.
    /// Those of others may hold fields that we do not read, or bring back a removed file.
    pub(super) async fn of(log: &Log, versions: RangeInclusive<u64>) -> Result<Option<Self>> {
        let mut entries =
            stream::iter(versions).map(|it| log.read(it)).buffered(STORAGE_CONCURRENCY);
        let mut change = Self::default();
        while let Some(entry) = entries.try_next().await? {
            let Some(entry) = entry.filter(is_own_and_plain) else { return Ok(None) };
            // Our commits list their removals first.
            for action in entry.actions {
                if let Some(remove) = action.remove {
                    change.added.remove(&remove.path);
                    change.removed.push(Remove { data_change: false, ..remove });
                }
                let added =
                    action.add.map(|add| (add.path.clone(), Add { data_change: false, ..add }));
                change.added.extend(added);
                change.txns.extend(action.txn.map(|txn| (txn.app_id, txn.version)));
                change.domains.extend(action.domain_metadata.map(|it| (it.domain.clone(), it)));
            }
        }
        Ok(Some(change))
    }

    /// The checkpoint after `last`, without the tombstones of up to `cutoff_millis`. `None` if `last`
    /// is not in the kernel's schema.
    pub(super) fn applied_to(
        &self,
        last: &Bytes,
        cutoff_millis: i64,
    ) -> Result<Option<Checkpoint>> {
        let footer = ArrowReaderMetadata::load(last, Default::default())?;
        let schema = footer.schema();
        if !has_kernel_schema(schema)? {
            return Ok(None);
        }
        let mut writer = RowGroupWriter::new(schema)?;
        let mut to_decode = Vec::new();
        for (at, group) in footer.metadata().row_groups().iter().enumerate() {
            if oldest_tombstone(group).is_some_and(|time| time > cutoff_millis) {
                writer.copy(last, group)?;
            } else {
                to_decode.push(at);
            }
        }
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(last.clone(), footer.clone());
        let earlier = reader.with_row_groups(to_decode).with_batch_size(GROUP_ROWS).build()?;
        let mut splitter = Splitter {
            writer,
            cutoff_millis,
            tombstones: BatchCoalescer::new(schema.clone(), GROUP_ROWS),
            others: BatchCoalescer::new(schema.clone(), GROUP_ROWS),
            file_count: 0,
        };

        let removed_paths = self.removed.iter().map(|remove| remove.path.as_str());
        let changed: HashSet<_> =
            removed_paths.chain(self.added.keys().map(String::as_str)).collect();
        for rows in earlier {
            let rows = rows?;
            let (paths, streams) = (leaf(&rows, "add", "path")?, leaf(&rows, "txn", "appId")?);
            let (paths, streams) = (paths.as_string::<i32>(), streams.as_string::<i32>());
            let domains = leaf(&rows, "domainMetadata", "domain")?;
            let domains = domains.as_string::<i32>();
            splitter.add(&rows, |row| {
                paths.is_valid(row) && changed.contains(paths.value(row))
                    || streams.is_valid(row) && self.txns.contains_key(streams.value(row))
                    || domains.is_valid(row) && self.domains.contains_key(domains.value(row))
            })?;
        }
        let txns = self.txns.iter().map(|(id, &version)| Txn::lasting(id.clone(), version));
        splitter.add_actions("txn", txns)?;
        splitter.add_actions("domainMetadata", self.domains.values())?;
        splitter.add_actions("add", self.added.values())?;
        splitter.add_actions("remove", &self.removed)?;
        splitter.finish().map(Some)
    }
}

fn is_own_and_plain(entry: &Entry) -> bool {
    let [first, rest @ ..] = &entry.actions[..] else { return false };
    first.commit_info.as_ref().is_some_and(|info| info.is_own())
        && rest.iter().all(|it| {
            it.add.is_some()
                || it.remove.is_some()
                || it.txn.is_some()
                || it.cdc.is_some()
                || it.domain_metadata.is_some()
        })
}

fn has_kernel_schema(schema: &Schema) -> Result<bool> {
    let written = get_commit_schema()
        .project(&["add", "remove", "txn", "domainMetadata"])
        .map_err(from_kernel)?;
    let written: Schema = written.as_ref().try_into_arrow()?;
    Ok(written.fields().iter().all(|field| schema.fields().iter().any(|it| it == field)))
}

/// The time of the oldest tombstone, if `group` is full and has nothing else.
fn oldest_tombstone(group: &RowGroupMetaData) -> Option<i64> {
    let mut columns = group.columns().iter();
    let times = columns.find(|it| it.column_path().parts() == ["remove", "deletionTimestamp"])?;
    let Statistics::Int64(times) = times.statistics()? else { return None };
    let is_full = group.num_rows() >= GROUP_ROWS as i64 && times.null_count_opt() == Some(0);
    times.min_opt().copied().filter(|_| is_full)
}

/// One field of the actions of one `kind`, and NULL in the rows of other kinds.
fn leaf(rows: &RecordBatch, kind: &str, name: &str) -> Result<ArrayRef> {
    let actions = rows.column_by_name(kind).and_then(|it| it.as_struct_opt());
    let found = actions.and_then(|actions| {
        let (fields, columns) = actions.flatten();
        Some(columns[fields.find(name)?.0].clone())
    });
    found.ok_or_else(|| Error::damaged("the log's checkpoint", format!("it lacks `{kind}.{name}`")))
}

/// Puts tombstones and other actions in different row groups.
struct Splitter {
    writer: RowGroupWriter,
    cutoff_millis: i64,
    tombstones: BatchCoalescer,
    others: BatchCoalescer,
    file_count: usize,
}

impl Splitter {
    fn add(&mut self, rows: &RecordBatch, is_outdated: impl Fn(usize) -> bool) -> Result<()> {
        let (removed, added) = (leaf(rows, "remove", "path")?, leaf(rows, "add", "path")?);
        let times = leaf(rows, "remove", "deletionTimestamp")?;
        let is_retained = |time: Option<i64>| time.is_some_and(|it| it > self.cutoff_millis);
        let is_tombstone: BooleanArray =
            times.as_primitive::<Int64Type>().iter().map(is_retained).collect();
        let is_other = |row| removed.is_null(row) && !is_outdated(row);
        let is_other: BooleanArray = (0..rows.num_rows()).map(is_other).collect();
        self.file_count +=
            is_other.values().set_indices().filter(|&row| added.is_valid(row)).count();
        self.tombstones.push_batch_with_filter(rows.clone(), &is_tombstone)?;
        self.others.push_batch_with_filter(rows.clone(), &is_other)?;
        self.write_full_groups()
    }

    fn add_actions(
        &mut self,
        kind: &str,
        actions: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<()> {
        let lines: Vec<_> = actions.into_iter().map(|it| BTreeMap::from([(kind, it)])).collect();
        let mut decoder = ReaderBuilder::new(self.others.schema()).build_decoder()?;
        for lines in lines.chunks(GROUP_ROWS) {
            decoder.serialize(lines)?;
            if let Some(rows) = decoder.flush()? {
                self.add(&rows, |_| false)?;
            }
        }
        Ok(())
    }

    fn write_full_groups(&mut self) -> Result<()> {
        for pending in [&mut self.others, &mut self.tombstones] {
            while let Some(rows) = pending.next_completed_batch() {
                self.writer.write(&rows)?;
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Checkpoint> {
        self.others.finish_buffered_batch()?;
        self.tombstones.finish_buffered_batch()?;
        self.write_full_groups()?;
        let (content, action_count) = self.writer.finish()?;
        Ok(Checkpoint { content, action_count, file_count: self.file_count })
    }
}
