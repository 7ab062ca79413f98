//! Attempts at one commit. Each plans against the table as it then is, prepares the files, and tries
//! to land them.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::TryStreamExt;
use key_index::{ChangeRows, LACKS_NOT_NULL, NULL_IN_NOT_NULL};

use super::changes::admit;
use super::land::{PlanBasis, land};
use super::options::Options;
use super::plan::Plan;
use super::prepare::Written;
use super::row_ages::RowAges;
use super::rules::Rules;
use super::stage::{HeadStart, TakenIn};
use super::{Commit, MergeReport};
use crate::log::{Races, RememberedDeletes, Snapshot, Table, Transaction};
use crate::read::live_rows;
use crate::{Error, ErrorKind, Rejection, Result};

/// One commit in the making.
pub(super) struct Attempts<'a> {
    options: &'a Arc<Options>,
    commit: &'a Commit,
    deletes: &'a mut RememberedDeletes,
    intake: Option<TakenIn>,
    written: Written,
    races: Races,
    /// The columns that lose their NOT NULL, since the table follows its source.
    nullable: Vec<String>,
}

impl<'a> Attempts<'a> {
    pub(super) fn new(
        options: &'a Arc<Options>,
        commit: &'a Commit,
        deletes: &'a mut RememberedDeletes,
        HeadStart { intake, written }: HeadStart,
    ) -> Self {
        Self {
            options,
            commit,
            deletes,
            intake,
            written,
            races: Races::default(),
            nullable: Vec::new(),
        }
    }

    pub(super) async fn run(mut self, table: &mut Table) -> Result<MergeReport> {
        table.catch_up_if_stale().await?;
        loop {
            match self.attempt(table).await {
                Ok(Some(report)) => {
                    return Ok(MergeReport { retries: self.races.lost_count(), ..report });
                }
                Ok(None) => {}
                // Another writer may have replaced a file and vacuumed it since we last looked.
                Err(Error::Storage(object_store::Error::NotFound { .. }))
                    if table.catch_up().await? => {}
                Err(Error::RejectedRows(rejections)) if self.allows_null_for(&rejections) => {
                    continue;
                }
                // A row may have been rejected for want of a key that another writer has just added, and a
                // column for want of an alteration that has just been made.
                Err(error)
                    if error.kind() == ErrorKind::BadData
                        && table.exists()
                        && table.catch_up().await? => {}
                Err(error) => return Err(error),
            }
            table.pause_or_ask_for_turn(&mut self.races).await?;
        }
    }

    /// Whether the next attempt will take some of these rows, by lifting a NOT NULL.
    fn allows_null_for(&mut self, rejections: &[Rejection]) -> bool {
        let earlier_count = self.nullable.len();
        for it in rejections.iter().filter(|_| self.options.follows()) {
            if [NULL_IN_NOT_NULL, LACKS_NOT_NULL].contains(&it.problem.as_str())
                && !self.nullable.contains(&it.column)
            {
                self.nullable.push(it.column.clone());
                self.intake = None;
            }
        }
        self.nullable.len() > earlier_count
    }

    /// `None` if another writer has changed the table since the attempt began.
    async fn attempt(&mut self, table: &mut Table) -> Result<Option<MergeReport>> {
        let Some(txns) = self.commit.txns(table)? else {
            return Ok(Some(MergeReport { is_replay: true, ..MergeReport::default() }));
        };
        self.commit.check_generation(table)?;
        let plan = self.plan(table).await?;
        let basis = PlanBasis::of(&table.snapshot, self.commit);

        let creation = Transaction { operation: "CREATE TABLE", ..Transaction::default() };
        if !table.exists() && !table.try_commit(&creation).await? {
            return Ok(None);
        }
        let mut prepared = self.written.prepare(table, &plan, txns, self.deletes).await?;
        if prepared.transaction.is_empty() {
            // With no commit to collide, only a look at the log shows that the plan still holds.
            return Ok((!table.catch_up().await?).then_some(prepared.report));
        }
        if !land(table, &plan, basis, &mut prepared, &mut self.written, &mut self.races).await? {
            return Ok(None);
        }
        if let Some(deletes) = prepared.deletes {
            let (earlier, time) =
                (std::mem::replace(self.deletes, deletes), table.snapshot.time_millis);
            table.journal.iter_mut().for_each(|journal| journal.note_loose(earlier.paths(), time));
        }
        Ok(Some(MergeReport { version: Some(table.snapshot.version), ..prepared.report }))
    }

    /// Works out which rows come and go.
    async fn plan(&mut self, table: &Table) -> Result<Arc<Plan>> {
        let snapshot = &table.snapshot;
        let (rules, changes) = self.take_in(snapshot).await?;
        if !rules.sequence.is_empty() {
            self.deletes.follow(&self.options.location, snapshot).await?;
        }
        let files = snapshot.live_files();
        let mut plan =
            Plan::new(rules.clone(), changes.clone(), &files, self.deletes, None).await?;
        if rules.sequence.is_empty() && plan.keeps_value_of_duplicate() {
            let ages = RowAges::read(&table.log, snapshot).await?;
            plan = Plan::new(rules, changes, &files, self.deletes, Some(&ages)).await?;
        }
        let rejections = plan.rejections();
        if rejections.is_empty() {
            Ok(Arc::new(plan))
        } else {
            Err(Error::RejectedRows(rejections))
        }
    }

    async fn take_in(&mut self, snapshot: &Snapshot) -> Result<(Arc<Rules>, Arc<ChangeRows>)> {
        if let Some(TakenIn { layout, rules, changes }) = &self.intake
            && Arc::ptr_eq(layout, snapshot.layout())
            && rules.definition.protocol == snapshot.definition.protocol
        {
            return Ok((rules.clone(), changes.clone()));
        }
        (self.intake, self.written) = (None, Written::default());
        let schemas = self.commit.batches.iter().map(|batch| batch.schema_ref().as_ref());
        let rules =
            Rules::allowing_null(self.options, &snapshot.definition, schemas, &self.nullable)?;
        let location = &self.options.location;
        let changes = admit(&rules, Vec::new(), self.commit).await?;
        if !(changes.has_truncate() && rules.truncates_row_by_row()) {
            self.intake = Some(TakenIn {
                layout: snapshot.layout().clone(),
                rules: rules.clone(),
                changes: changes.clone(),
            });
            return Ok((rules, changes));
        }
        let key_columns = self.options.key_in(snapshot.layout())?;
        let keys = live_rows(location, snapshot, &key_columns);
        let touched =
            keys.and_then(|keys| std::future::ready(own_keys(&rules, keys))).try_collect().await?;
        Ok((rules.clone(), admit(&rules, touched, self.commit).await?))
    }
}

/// Those of `keys` that a sharded sink looks after.
fn own_keys(rules: &Rules, keys: RecordBatch) -> Result<RecordBatch> {
    let Some(scope) = &rules.options.scope else { return Ok(keys) };
    let shards = scope.assign(keys.columns())?;
    let is_own: BooleanArray = shards.iter().map(|&shard| Some(shard == scope.index())).collect();
    Ok(filter_record_batch(&keys, &is_own)?)
}
