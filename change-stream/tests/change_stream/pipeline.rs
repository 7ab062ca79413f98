//! Pipelines between a queue and a table in memory.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use change_stream::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use change_stream::testing::*;
use change_stream::*;
use futures::{StreamExt, stream};

/// Batches whose offsets count from 1. Clones share them.
#[derive(Clone, Default)]
struct Queue {
    batches: Arc<Mutex<Vec<RecordBatch>>>,
    /// How the next starts fail, after their first batch.
    failures: Arc<Mutex<VecDeque<ErrorKind>>>,
    forgets_offsets: bool,
    gives_no_offsets: bool,
}

impl Queue {
    fn of(batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self { batches: Arc::new(Mutex::new(Vec::from_iter(batches))), ..Self::default() }
    }
}

#[async_trait]
impl Source for Queue {
    fn name(&self) -> String {
        "queue".into()
    }

    async fn describe(&mut self, _: &Run) -> Result<Description> {
        Ok(Description::new(named_rows(0..0, "").schema()).with_key(["id"]))
    }

    async fn start(&mut self, target: &Target, run: &Run) -> Result<BatchGroups> {
        let done = target.offsets.get("queue").filter(|_| !self.forgets_offsets).unwrap_or(0);
        let batches = self.batches.lock().unwrap().clone().into_iter().zip(1..).skip(done as usize);
        let batch = |(rows, at)| match self.gives_no_offsets {
            true => Ok(on_demand(rows)),
            false => Ok(on_demand(rows).with_offset("queue", at)),
        };
        let mut items: Vec<_> = batches.map(batch).collect();
        if let Some(kind) = self.failures.lock().unwrap().pop_front() {
            items.insert(items.len().min(1), Err(Error::new(kind, "the queue is down")));
        }
        Ok(run.groups(stream::iter(items)))
    }
}

fn on_demand(rows: RecordBatch) -> Batch {
    Batch::on_demand(move || stream::iter([Ok(rows.clone())]))
}

async fn run(pipeline: Pipeline) -> Result<Totals> {
    pipeline.run(CancellationToken::new()).await
}

async fn check_queue(queue: Queue) {
    check_source(|| queue.clone(), async |rows| queue.batches.lock().unwrap().push(rows)).await;
}

#[tokio::test]
async fn the_checks_pass_a_sound_source_and_the_sink_in_memory() {
    check_queue(Queue::default()).await;
    let table = MemorySink::default();
    check_sink(table.clone(), Keeps::EveryChange, async || table.batches()).await;
}

#[tokio::test]
#[should_panic(expected = "must be kept until they are acknowledged")]
async fn the_checks_fail_a_source_that_ignores_the_offsets() {
    check_queue(Queue { forgets_offsets: true, ..Queue::default() }).await;
}

#[tokio::test]
#[should_panic(expected = "applies its batches in order")]
async fn the_checks_fail_a_sink_that_keeps_other_rows_than_it_should() {
    let table = MemorySink::default();
    check_sink(table.clone(), Keeps::LastOfKey, async || table.batches()).await;
}

#[tokio::test]
async fn a_source_that_is_away_is_started_again_and_any_other_failure_ends_the_run() {
    let (queue, table) =
        (Queue::of((0..4).map(|id| named_rows(id..id + 1, "a"))), MemorySink::default());
    queue.failures.lock().unwrap().extend([
        ErrorKind::Unavailable,
        ErrorKind::Unavailable,
        ErrorKind::Damaged,
    ]);
    let error = run(Pipeline::new(queue.clone(), table.clone())).await.unwrap_err();
    assert_eq!((error.kind(), table.batches().len()), (ErrorKind::Damaged, 3));
    assert_eq!(run(Pipeline::new(queue, table)).await.unwrap().changes, 1);
}

#[tokio::test]
async fn a_sink_that_stays_away_is_given_up() {
    let table = MemorySink::default();
    table.fail([Failure::Before(ErrorKind::Unavailable); 1000]);
    let pipeline = Pipeline::new(Queue::of([named_rows(0..1, "a")]), table);
    let error = run(pipeline.give_up_after(Duration::from_millis(50))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().starts_with("cannot commit to `queue`"), "{error}");
}

#[tokio::test]
async fn a_commit_without_an_offset_is_not_repeated() {
    let (queue, table) = (Queue::of([named_rows(0..1, "a")]), MemorySink::default());
    table.fail([Failure::After(ErrorKind::Unavailable)]);
    run(Pipeline::new(Queue { gives_no_offsets: true, ..queue }, table.clone())).await.unwrap_err();
    assert_eq!(table.batches().len(), 1);
}

#[tokio::test]
async fn a_rejected_row_stops_the_run_or_is_set_aside() {
    let ids: ArrayRef = Arc::new(Int64Array::from(vec![Some(5), None]));
    let names: ArrayRef = Arc::new(StringArray::from(vec!["b", "nobody"]));
    let with_null = RecordBatch::try_from_iter([("id", ids), ("name", names)]).unwrap();
    let (queue, table) = (Queue::of([named_rows(0..2, "a"), with_null]), MemorySink::default());

    let error = run(Pipeline::new(queue.clone(), table.clone())).await.unwrap_err();
    assert_eq!((error.kind(), table.batches().len()), (ErrorKind::BadData, 0));
    assert!(
        error.to_string().contains(r#"`queue`: column `id` is NULL, in the row ["", "nobody"]"#),
        "{error}"
    );

    let totals = run(Pipeline::new(queue, table.clone()).on_bad_record(OnBadRecord::DeadLetter))
        .await
        .unwrap();
    assert_eq!((totals.changes, totals.dead_letters), (3, 1));
    assert_eq!(
        ids_and_names(&table.batches()),
        [(0, "a".into()), (1, "a".into()), (5, "b".into())]
    );
}

#[tokio::test]
async fn of_many_pipelines_one_fails_alone() {
    let tables = [(); 3].map(|()| MemorySink::default());
    tables[1].fail([Failure::Before(ErrorKind::Invalid)]);
    let pipelines =
        tables.iter().map(|it| Pipeline::new(Queue::of([named_rows(0..1, "a")]), it.clone()));
    let running = Pipelines::new(pipelines)
        .memory_budget(MemoryBudget::new(1 << 28))
        .run(CancellationToken::new());
    let failed = running.filter(|(_, outcome)| std::future::ready(outcome.is_err())).count().await;
    assert_eq!((failed, tables.map(|it| it.batches().len())), (1, [1, 0, 1]));
}

#[test]
fn an_error_keeps_its_cause() {
    let error =
        Error::new(ErrorKind::Invalid, std::io::Error::other("no room")).context("cannot write");
    assert_eq!(error.to_string(), "cannot write: no room");
    assert!(error.find_cause::<std::io::Error>().is_some());
}
