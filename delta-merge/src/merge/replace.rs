//! Replaces a table's content with a stream of rows, a piece at a time and in one commit.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use key_index::ChangeRows;
use tokio_util::task::AbortOnDropHandle;

use super::NewColumns;
use super::changes::read_changes;
use super::land::check_still_stored;
use super::open::{plan_table, record_key, table_fields};
use super::options::Options;
use super::rules::Rules;
use crate::files::{
    DataFile, FileReader, FileWriter, Label, TableContext, batch_bytes, rewrite_without,
};
use crate::log::{DELETES_TXN, Log, Races, Table, Transaction};
use crate::lookup::RepeatedRows;
use crate::protocol::{Definition, Draft, new_generation, properties};
use crate::task::{blocking, joined};
use crate::{Error, Result};

/// What [`replace`](crate::MergeSinkBuilder::replace) did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplaceReport {
    /// The version that was written.
    pub version: u64,
    /// The rows that the table has now.
    pub row_count: u64,
    /// The rows that were dropped because a later one had their key.
    pub duplicate_count: u64,
    /// The table's data files.
    pub written_files: u64,
    /// Their size.
    pub written_bytes: u64,
}

pub(super) async fn replace(
    mut options: Options,
    rows: BoxStream<'_, Result<RecordBatch>>,
) -> Result<ReplaceReport> {
    Definition::check_properties(&options.properties)?;
    // Every row is an insert.
    options.ignored_columns.extend(
        [
            options.op_column.take(),
            options.previous_key_column.take(),
            options.unchanged_column.take(),
        ]
        .into_iter()
        .flatten(),
    );
    (options.sequence_columns, options.new_columns, options.keeps_index) =
        (Some(Vec::new()), Some(NewColumns::Refuse), false);
    options.maps_if_needed |= options.follows();
    options.on_schema_change = None;
    let log = Log::new(options.location.clone())?;
    let mut table = match Table::open(log.clone(), options.clock.clone()).await? {
        Some(table) => table,
        None if options.auto_create => plan_table(&options, log).await?,
        None => return Err(log.not_found()),
    };
    let options = Arc::new(options);
    let rules = Rules::new(&options, &redefine(&options, &table)?, options.schema.as_deref())?;
    let first_layout = table.snapshot.layout().clone();

    let (added, row_count, input_row_count) = write_files(&rules, rows).await?;
    check_still_stored(&table, &added).await?;
    let mut races = Races::default();
    loop {
        let definition = match Arc::ptr_eq(table.snapshot.layout(), &first_layout) {
            true => rules.definition.clone(),
            false => redefine(&options, &table)?,
        };
        if !definition.layout.stores_like(rules.layout())
            || !definition.layout.declares_like(rules.layout())
        {
            return Err(Error::TableReplaced { location: options.location.to_string() });
        }
        if !table.snapshot.files.is_empty() {
            table.snapshot.definition.check_allows_removal()?;
        }
        let counts = numbered_columns(&rules).map(|column| (column, input_row_count as usize));
        let definition = rules.rows.after_numbering(&definition, counts)?.unwrap_or(definition);
        let forget_deletes =
            table.snapshot.txns.contains_key(DELETES_TXN).then(|| (DELETES_TXN.to_owned(), 0));
        let transaction = Transaction {
            operation: "CREATE OR REPLACE TABLE AS SELECT",
            data_change: true,
            definition: Some(definition),
            txns: forget_deletes.into_iter().collect(),
            removed: table.snapshot.live_files(),
            added: added.clone(),
            change_files: Vec::new(),
        };
        if table.try_commit(&transaction).await? {
            return Ok(ReplaceReport {
                version: table.snapshot.version,
                row_count,
                duplicate_count: input_row_count - row_count,
                written_files: added.len() as u64,
                written_bytes: added.iter().map(|file| file.add.size).sum(),
            });
        }
        races.pause().await?;
    }
}

fn redefine(options: &Options, table: &Table) -> Result<Definition> {
    let current = &table.snapshot.definition;
    if !table.snapshot.files.is_empty() {
        current.check_allows_removal()?;
    }
    let partition_columns =
        options.partition_columns.as_ref().unwrap_or(&current.layout.metadata.partition_columns);
    let mut changed = options.properties.clone();
    changed.insert(properties::GENERATION.to_owned(), new_generation(table.clock.now_millis()));
    let mut draft = Draft::of(current)?;
    draft.set_properties(&changed)?;
    draft.replace_columns(&table_fields(options)?, partition_columns)?;
    record_key(options, &mut draft)?;
    let is_gone = |name: &String| draft.columns.child(name).is_none();
    if current.layout.recorded_sequence().is_some_and(|names| names.iter().any(is_gone)) {
        draft.list_columns(properties::SEQUENCE_COLUMNS, &[])?;
    }
    draft.finish()
}

/// The identity columns that the source lacks.
fn numbered_columns(rules: &Rules) -> impl Iterator<Item = usize> {
    let identities = rules.rows.identities.keys().copied();
    identities.filter(|&column| rules.bindings.iter().all(|binding| binding[column].is_none()))
}

/// The files of one piece of the input, within which no key repeats.
struct Piece {
    files: Vec<Arc<DataFile>>,
    key_range: Option<(Vec<u8>, Vec<u8>)>,
}

/// The files, how many rows they hold, and how many were read.
async fn write_files(
    rules: &Arc<Rules>,
    mut rows: BoxStream<'_, Result<RecordBatch>>,
) -> Result<(Vec<Arc<DataFile>>, u64, u64)> {
    let context = &rules.context;
    let mut pieces = Vec::new();
    let mut in_flight = VecDeque::new();
    let (mut first_row, mut is_exhausted) = (0, false);
    while !is_exhausted {
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while bytes < context.memory.piece_bytes() && !is_exhausted {
            match rows.try_next().await? {
                Some(batch) => {
                    bytes += batch_bytes(&batch);
                    batches.push(batch);
                }
                None => is_exhausted = true,
            }
        }
        if in_flight.len() == context.memory.workers()
            && let Some(oldest) = in_flight.pop_front()
        {
            pieces.push(joined(oldest.await)?);
        }
        let row_count: usize = batches.iter().map(RecordBatch::num_rows).sum();
        in_flight.push_back(AbortOnDropHandle::new(tokio::spawn(write_piece(
            rules.clone(),
            batches,
            first_row,
            !is_exhausted,
        ))));
        first_row += row_count;
    }
    for piece in in_flight {
        pieces.push(joined(piece.await)?);
    }
    let files = without_repeats(context, pieces).await?;
    let row_count = files.iter().filter_map(|file| file.row_count()).sum();
    Ok((files, row_count, first_row as u64))
}

/// The files of `pieces`, rewritten where a later piece has one of their keys.
async fn without_repeats(context: &TableContext, pieces: Vec<Piece>) -> Result<Vec<Arc<DataFile>>> {
    let mut ranges: Vec<_> = pieces.iter().filter_map(|piece| piece.key_range.as_ref()).collect();
    ranges.sort();
    let is_disjoint = ranges.is_sorted_by(|a, b| a.1 < b.0);
    let mut files: Vec<_> = pieces.into_iter().flat_map(|piece| piece.files).collect();
    if is_disjoint {
        return Ok(files);
    }
    let key_reader = FileReader::new(&context.location, &context.layout, &context.key);
    let repeated = RepeatedRows::find(&key_reader, files.clone(), &context.memory).await?;
    let outdated = repeated.earlier_rows();
    let paths: HashSet<_> = outdated.iter().map(|(file, _)| file.add.path.clone()).collect();
    files.retain(|file| !paths.contains(&file.add.path));
    let rows = outdated.into_iter().map(|(file, rows)| (file, rows.into_iter().collect()));
    files.extend(rewrite_without(context, rows.collect()).await?);
    Ok(files)
}

async fn write_piece(
    rules: Arc<Rules>,
    batches: Vec<RecordBatch>,
    first_row: usize,
    is_full: bool,
) -> Result<Piece> {
    let shared = rules.clone();
    let (rows, key_range) = blocking(move || {
        let schemas = batches.iter().map(|batch| batch.schema_ref().as_ref());
        let rules = Rules::new(&shared.options, &shared.definition, schemas)?;
        let changes = read_changes(&rules, &[], &batches, &BTreeSet::new())?;
        drop(batches);
        let (rows, keys) =
            (completed(&rules, &changes, numbered_columns(&shared), first_row)?, changes.keys);
        if keys.len() == rows.num_rows() {
            return Ok((rows, keys.range()));
        }
        let mut last_rows = keys.last_positions().to_vec();
        last_rows.sort_unstable();
        Ok((take_record_batch(&rows, &UInt32Array::from(last_rows))?, keys.range()))
    })
    .await?;
    let files = FileWriter(&rules.context)
        .write(rows, Label { is_full, shard: None, is_bulk: true })
        .await?;
    Ok(Piece { files, key_range })
}

/// The rows of `changes`, which have no old rows to keep values of, as the table is to hold them.
fn completed(
    rules: &Rules,
    changes: &ChangeRows,
    numbered_columns: impl Iterator<Item = usize>,
    first_row: usize,
) -> Result<RecordBatch> {
    let (schema, mut columns, len) = changes.rows.clone().into_parts();
    for column in numbered_columns {
        columns[column] =
            rules.rows.numbered(column, &columns[column], std::iter::repeat(true), first_row)?;
    }
    let (rows, breaches) = rules.rows.apply(RecordBatch::try_new(schema, columns)?, |inputs| {
        inputs.iter().any(|it| changes.keeps.contains_key(it)).then(|| vec![true; len].into())
    })?;
    let mut rejections =
        if changes.rejections.is_empty() { breaches } else { changes.rejections.clone() };
    if !rejections.is_empty() {
        rejections.iter_mut().for_each(|rejection| rejection.row += first_row);
        return Err(Error::RejectedRows(rejections));
    }
    let is_missing = |&&column: &&usize| {
        !rules.layout().field(column).is_nullable() && rows.column(column).null_count() > 0
    };
    match changes.keeps.keys().find(is_missing) {
        Some(&column) => Err(Error::column(
            rules.layout().field(column).name(),
            "is NOT NULL, but a batch lacks it",
        )),
        None => Ok(rows),
    }
}
