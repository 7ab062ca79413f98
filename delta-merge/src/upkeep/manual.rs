//! Upkeep on request.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use lake_store::Clock;
use tokio::sync::Mutex;

use super::{
    AlterReport, Alteration, Compactor, OptimizeReport, StorageReport, VacuumOptions, VacuumReport,
};
use super::{alter, log_cleanup, policy, storage, vacuum};
use crate::files::TableContext;
use crate::log::{Log, Table};
use crate::protocol::Layout;
use crate::{MemoryBudget, Result, TableLocation};

/// Does now, and in full, what a sink does in the background when it is due, and alters the table.
/// All of it is safe while others write to the table.
#[derive(Debug, Clone)]
#[must_use]
pub struct TableUpkeep {
    location: TableLocation,
    memory: MemoryBudget,
    clock: Clock,
}

impl TableUpkeep {
    /// Upkeep for the table at `location`.
    pub fn new(location: TableLocation) -> Self {
        Self { location, memory: MemoryBudget::default(), clock: Clock::default() }
    }

    /// Bounds the memory that [`optimize`](Self::optimize) and [`alter`](Self::alter) take.
    pub fn with_memory_budget(self, memory: MemoryBudget) -> Self {
        Self { memory, ..self }
    }

    /// Replaces the system clock, which dates commits and decides what has expired.
    pub fn with_clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Clock::new(now), ..self }
    }

    /// Merges small files and rewrites every file that has a deletion vector, so that none is left
    /// but for deletes that land meanwhile. New files are sorted by the table's recorded key.
    pub async fn optimize(&self) -> Result<OptimizeReport> {
        let table = self.open().await?;
        let context = self.context_for(table.snapshot.layout())?;
        // Later files are left alone, or a busy writer would keep this going for ever.
        let original: HashSet<_> = table.snapshot.files.keys().cloned().collect();
        let checkpoint = table.snapshot.checkpoint;
        let compactor = Compactor::new(Arc::new(Mutex::new(table)), context);
        let report = compactor
            .run(|snapshot| {
                policy::thorough(
                    snapshot.files.values().filter(|file| original.contains(&file.add.path)),
                )
            })
            .await?;
        let table = compactor.table.lock().await;
        if policy::is_checkpoint_due(table.snapshot.layout(), table.snapshot.version, checkpoint) {
            write_checkpoint(&table).await?;
        }
        Ok(report)
    }

    /// Writes a checkpoint of the latest version, and returns that version.
    pub async fn checkpoint(&self) -> Result<u64> {
        let table = self.open().await?;
        write_checkpoint(&table).await
    }

    /// Deletes the log files that no version within `delta.logRetentionDuration` needs, 30 days
    /// unless set, and returns their number.
    pub async fn clean_log(&self) -> Result<u64> {
        let table = self.open().await?;
        let cleaned = log_cleanup::clean_log(&table.log, table.snapshot.layout(), &self.clock);
        Ok(cleaned.await?.file_count)
    }

    /// Deletes the data files, deletion vectors and change files that no version within the
    /// retention period needs. It makes no commit.
    pub async fn vacuum(&self, options: &VacuumOptions) -> Result<VacuumReport> {
        vacuum::vacuum(&Log::new(self.location.clone())?, &self.clock, options).await
    }

    /// Lists the table's files to tell what it takes up, and where that is heading. It only reads.
    pub async fn storage(&self) -> Result<StorageReport> {
        storage::measure(&Log::new(self.location.clone())?, &self.clock).await
    }

    /// Changes the table's columns, in one commit or not at all.
    ///
    /// A drop or a rename switches column mapping on, and touches no file. On a partitioned table
    /// without mapping it rewrites every file instead, since DuckDB would misread the table. So does
    /// widening, unless the table has `typeWidening` switched on, which delta-rs cannot read.
    ///
    /// # Errors
    ///
    /// If a step would lose values, or concerns a column that the table cannot do without.
    pub async fn alter(&self, alteration: &Alteration) -> Result<AlterReport> {
        alter::alter(self.open().await?, alteration, |layout| self.context_for(layout)).await
    }

    fn context_for(&self, layout: &Arc<Layout>) -> Result<TableContext> {
        Ok(TableContext {
            location: self.location.clone(),
            key: layout
                .positions(&layout.recorded_key().unwrap_or_default(), "a key column")?
                .into(),
            layout: layout.clone(),
            keeps_index: false,
            scope: None,
            memory: self.memory.clone(),
            clock: self.clock.clone(),
        })
    }

    async fn open(&self) -> Result<Table> {
        let log = Log::new(self.location.clone())?;
        Table::open(log.clone(), self.clock.clone()).await?.ok_or_else(|| log.not_found())
    }
}

async fn write_checkpoint(table: &Table) -> Result<u64> {
    let Table { log, snapshot, clock, .. } = table;
    Ok(log.write_checkpoint(snapshot.version, &snapshot.definition, clock, |_| true).await?.version)
}
