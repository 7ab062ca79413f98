//! The upkeep that runs beside a sink, after each commit and also when none comes.

use std::sync::Arc;
use std::time::Duration;

use lake_store::Clock;
use tokio::sync::Mutex;

use super::Compactor;
use super::books::SharedBooks;
use super::housekeeping::Housekeeping;
use super::tidying::Tidying;
use super::worker::Worker;
use crate::Result;
use crate::files::TableContext;
use crate::log::{Journal, Table};

#[derive(Debug)]
pub(crate) struct Background {
    books: SharedBooks,
    clock: Clock,
    workers: [Worker; 2],
}

impl Background {
    /// Returns the table too, which the sink shares with the chores from now on.
    pub(crate) fn start(mut table: Table, context: TableContext) -> (Self, Arc<Mutex<Table>>) {
        table.journal = Some(Journal::default());
        let clock = table.clock.clone();
        let books = SharedBooks::new(clock.now_millis());
        let checkpoint = table.snapshot.checkpoint;
        let (log, table) = (table.log.clone(), Arc::new(Mutex::new(table)));
        let tidying = Tidying::new(Compactor::new(table.clone(), context), books.clone());
        let housekeeping =
            Housekeeping::new(table.clone(), log, books.clone(), clock.clone(), checkpoint);
        let workers = [
            Worker::start("compaction", Arc::new(Mutex::new(tidying))),
            Worker::start("a checkpoint or clean-up", Arc::new(Mutex::new(housekeeping))),
        ];
        (Self { books, clock, workers }, table)
    }

    pub(crate) fn after_commit(&mut self, table: &mut Table, change_count: u64) {
        self.books.updated(table).change_count += change_count;
        self.workers.iter_mut().for_each(Worker::wake);
    }

    pub(crate) fn advised_pause(&self) -> Duration {
        self.books.lock().pacer.pause(self.clock.now_millis())
    }

    /// Waits for what is running and does what is left. Work that failed is still due, so an
    /// error that persists comes up here.
    pub(crate) async fn tend(&self) -> Result<()> {
        let mut outcome = Ok(());
        for worker in &self.workers {
            outcome = outcome.and(worker.tend().await);
        }
        outcome
    }

    pub(crate) async fn finish(self) -> Result<()> {
        self.books.lock().is_closing = true;
        self.tend().await
    }
}
