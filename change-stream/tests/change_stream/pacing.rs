//! A pipeline follows the pause that its table advises, on a clock that only the test moves.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use change_stream::testing::{MemorySink, named_rows};
use change_stream::*;
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

const PAUSE: Duration = Duration::from_secs(1);

/// A row after each of these waits, in milliseconds.
struct Drip {
    waits: Vec<u64>,
    is_urgent: bool,
}

#[async_trait]
impl Source for Drip {
    fn name(&self) -> String {
        "drip".into()
    }

    async fn describe(&mut self, _: &Run) -> Result<Description> {
        Ok(Description::new(named_rows(0..0, "").schema()).with_key(["id"]))
    }

    async fn start(&mut self, _: &Target, run: &Run) -> Result<BatchGroups> {
        let is_urgent = self.is_urgent;
        let batches = stream::iter(self.waits.clone().into_iter().zip(1..)).then(
            move |(wait, id)| async move {
                sleep(Duration::from_millis(wait)).await;
                let batch = Batch::new(named_rows(id..id + 1, "a"));
                Ok(batch.with_offset("drip", id.cast_unsigned()).with_urgency(is_urgent))
            },
        );
        Ok(run.groups(batches))
    }
}

/// Always advises [`PAUSE`], and notes when each commit came.
#[derive(Clone, Default)]
struct Resting {
    table: MemorySink,
    times: Arc<Mutex<Vec<Instant>>>,
}

struct RestingWriter(Box<dyn Writer>, Resting);

#[async_trait]
impl Sink for Resting {
    async fn open(&self, changes: &Description, run: &Run) -> Result<Box<dyn Writer>> {
        Ok(Box::new(RestingWriter(self.table.open(changes, run).await?, self.clone())))
    }
}

#[async_trait]
impl Writer for RestingWriter {
    fn target(&self) -> Target {
        self.0.target()
    }

    async fn refresh(&mut self) -> Result<()> {
        self.0.refresh().await
    }

    async fn commit(&mut self, commit: &Commit) -> Result<Outcome> {
        self.1.times.lock().unwrap().push(Instant::now());
        self.0.commit(commit).await
    }

    fn advised_pause(&self) -> Duration {
        PAUSE
    }
}

/// When the commits came, in milliseconds from the start.
async fn commit_times(waits: &[u64], interval_millis: u64, is_urgent: bool) -> Vec<u128> {
    let (sink, started) = (Resting::default(), Instant::now());
    let pipeline = Pipeline::new(Drip { waits: waits.to_vec(), is_urgent }, sink.clone())
        .trigger(Trigger::ProcessingTime(Duration::from_millis(interval_millis)));
    let totals = pipeline.run(CancellationToken::new()).await.unwrap();
    assert_eq!(totals.changes, waits.len() as u64);
    let times = sink.times.lock().unwrap();
    times.iter().map(|time| time.duration_since(started).as_millis()).collect()
}

#[tokio::test(start_paused = true)]
async fn changes_gather_during_a_pause_and_one_after_it_commits_at_once() {
    assert_eq!(commit_times(&[0, 300, 300, 5000, 10_000], 0, false).await, [0, 1000, 5600, 15_600]);
}

#[tokio::test(start_paused = true)]
async fn an_interval_above_zero_or_an_urgent_batch_overrules_the_pause() {
    for (interval_millis, is_urgent) in [(10, false), (0, true)] {
        assert_eq!(commit_times(&[0, 300, 300], interval_millis, is_urgent).await, [0, 300, 600]);
    }
}
