//! Lets a query's rows leave the spool once they have reached its caller, and no sooner.

use std::sync::atomic::Ordering::SeqCst;

use datafusion::{
    common::{Result, plan_err, tree_node::TreeNodeRecursion},
    datasource::source_as_provider,
    logical_expr::LogicalPlan,
};

use super::table::{PixelsTable, Watch, external};

/// One query's use of `PIXELS` tables. Without one, a query leaves all that it reads in the spool.
///
/// | Query | What leaves the spool |
/// |---|---|
/// | Columns of the table, with any `WHERE` on them and any `LIMIT` | Everything up to the last row delivered |
/// | One that reads the table to its end, or to a `LIMIT` on it | All that it read, once it has finished |
/// | One that a `LIMIT` above a join or the like may cut short | Nothing, since what it used is unknown |
///
/// Set `datafusion.optimizer.enable_round_robin_repartition` to false, or DataFusion reorders the
/// changes and reads ahead of the query.
#[derive(Debug)]
pub struct PixelsQuery {
    scans: Vec<WatchedScan>,
}

#[derive(Debug)]
struct WatchedScan {
    spool: String,
    watch: Watch,
    path: PathToCaller,
}

/// What lies between a scan and the caller.
#[derive(Clone, Copy, Debug)]
struct PathToCaller {
    /// Whether each batch is handed on whole before the next is asked for.
    is_direct: bool,
    cut: Cut,
}

/// Whether a limit may stop the reading early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cut {
    Never,
    ByRowCount,
    Anywhere,
}

impl PixelsQuery {
    /// Watches the scans of `plan`, which is optimized and about to run.
    ///
    /// # Errors
    ///
    /// If it scans one table twice.
    pub fn begin(plan: &LogicalPlan) -> Result<Self> {
        let mut query = Self { scans: Vec::new() };
        query.visit(plan, PathToCaller { is_direct: true, cut: Cut::Never })?;
        Ok(query)
    }

    /// Says that every batch that the query has yielded so far is delivered.
    pub async fn delivered(&self) -> Result<()> {
        self.release(false).await
    }

    /// Says that the query has ended without an error, and that all its rows are delivered.
    pub async fn finish(self) -> Result<()> {
        self.release(true).await
    }

    async fn release(&self, has_finished: bool) -> Result<()> {
        for WatchedScan { watch, path, .. } in
            self.scans.iter().filter(|it| it.path.cut != Cut::Anywhere)
        {
            let readings = watch.readings().clone().unwrap_or_default();
            for reading in readings
                .iter()
                .filter(|it| path.is_direct || (has_finished && it.has_ended.load(SeqCst)))
            {
                reading.source.release(reading.offset.load(SeqCst)).await.map_err(external)?;
            }
        }
        Ok(())
    }

    fn visit(&mut self, plan: &LogicalPlan, mut path: PathToCaller) -> Result<()> {
        let indirect = |cut| PathToCaller { is_direct: false, cut };
        plan.apply_subqueries(|subquery| {
            self.visit(subquery, indirect(Cut::Never)).map(|()| TreeNodeRecursion::Continue)
        })?;
        match plan {
            LogicalPlan::TableScan(scan) => {
                let provider = source_as_provider(&scan.source).ok();
                let Some(table) = provider.as_ref().and_then(|it| it.downcast_ref::<PixelsTable>())
                else {
                    return Ok(());
                };
                if path.cut == Cut::ByRowCount && scan.fetch.is_none() {
                    path.cut = Cut::Anywhere;
                }
                let (location, name) = (&table.spool, table.definition.name());
                let spool = format!("{location:?}/{}/{name}", table.definition.database());
                if self.scans.iter().any(|other| other.spool == spool) {
                    return plan_err!(
                        "a query can read the stream `{name}` only once; copy it first, with CREATE TABLE … AS SELECT"
                    );
                }
                *table.watch.readings() = Some(Vec::new());
                self.scans.push(WatchedScan { spool, watch: table.watch.clone(), path });
            }
            LogicalPlan::Explain(_) => return Ok(()),
            LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {}
            LogicalPlan::Limit(limit) if limit.fetch.is_some() && path.cut == Cut::Never => {
                path.cut = Cut::ByRowCount
            }
            LogicalPlan::Limit(_) => {}
            // These take in every row before they give one, unless they only group.
            LogicalPlan::Sort(_) => path = indirect(Cut::Never),
            LogicalPlan::Aggregate(it) if !it.aggr_expr.is_empty() => path = indirect(Cut::Never),
            LogicalPlan::Analyze(_) => path = indirect(Cut::Anywhere),
            _ if path.cut == Cut::Never => path = indirect(Cut::Never),
            _ => path = indirect(Cut::Anywhere),
        }
        plan.inputs().into_iter().try_for_each(|input| self.visit(input, path))
    }
}

impl Drop for PixelsQuery {
    fn drop(&mut self) {
        self.scans.iter().for_each(|scan| *scan.watch.readings() = None);
    }
}
