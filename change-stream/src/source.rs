//! Where changes come from.

use arrow::datatypes::SchemaRef;
use arrow::util::display::array_value_to_string;
use async_trait::async_trait;
use lake_store::ErrorKind;

use crate::{
    Batch, BatchGroups, DeadLetter, Description, Error, OnBadRecord, Rejection, Result, Run,
    Target, Worker,
};

/// The changes to one table. Only the first three methods need writing.
///
/// A pipeline calls `describe`, opens the sink, and then calls `claim` and `start`. For each group it
/// calls `confirm`, commits, and calls `acknowledge`. It calls `close` however that ends. After an
/// error that may pass, or if the table has moved on, it begins again with `claim`. To spare the table
/// it may join groups into one commit, so it can ask for a group before it acknowledges the last.
/// The stream is not polled during the other calls, so they must not wait for a lock that it holds.
///
/// - **Order.** The changes to a key must come in the order in which they happened, and a stream's
///   offsets must grow. Nothing is asked of the order of different keys.
/// - **Durability.** A change must be available to a later `start` until it is acknowledged, also
///   after a crash. An acknowledgement can be lost, so only the table's offsets say what it has.
/// - **Replay.** `start` must yield exactly the changes after the table's offsets. A commit that
///   has no offset is not tried again, since it may have landed.
/// - **Schema changes.** A batch may have more columns than the one before it, and the sink adds them
///   or fails. Unless the run [follows](crate::OnSchemaChange::Follow) them, any other change must end
///   the groups with an error, after the changes that precede it.
/// - **Cancellation.** When [`Run::stop`] is cancelled, the groups must end soon. They must first
///   yield whatever cannot be read again, and the pipeline commits that. The groups, and any future
///   here, may also be dropped at any time.
#[async_trait]
pub trait Source: Send {
    /// The table's name, for logs and metrics.
    fn name(&self) -> String;

    /// Says what the changes look like. It must take none, and should fail if the source cannot be
    /// reached, so that a wrong address leaves no empty table behind.
    async fn describe(&mut self, run: &Run) -> Result<Description>;

    /// The changes after `target`'s offsets. [`Run::groups`] groups any stream of batches.
    async fn start(&mut self, target: &Target, run: &Run) -> Result<BatchGroups>;

    /// Which of the processes that share the table's changes this is. The table records
    /// [how each fares](crate::JobState), unless this is `None`.
    fn worker(&self) -> Option<Worker> {
        Some(Worker::SOLE)
    }

    /// Waits until the columns can be told from the first changes. It is called only if the
    /// description had none and there is no table. `None` if the run ends first.
    async fn infer_schema(&mut self, _run: &Run) -> Result<Option<SchemaRef>> {
        Err(Error::new(ErrorKind::NotFound, "there is no table, and the source names no columns"))
    }

    /// Takes whatever lock the source needs. The pipeline reads the table's offsets only after that.
    ///
    /// It returns the changes that other workers left behind, if any, which are committed first.
    async fn claim(&mut self, _target: &Target, _run: &Run) -> Result<Vec<Box<dyn Source>>> {
        Ok(Vec::new())
    }

    /// Fails unless that lock is still held. It is called before each attempt to commit.
    async fn confirm(&mut self) -> Result<()> {
        Ok(())
    }

    /// Learns that `group` is committed, so that it need not be kept.
    async fn acknowledge(&mut self, _group: &[Batch]) -> Result<()> {
        Ok(())
    }

    /// Whether the lock's last holder may have sent a commit up to `offset` that has landed only now.
    /// The pipeline then starts again, where it would otherwise stop as fenced off.
    fn has_inherited(&self, _stream: &str, _offset: u64) -> bool {
        false
    }

    /// The same changes in a form that the sink may take, if the source knows one.
    fn amend(&mut self, _group: &[Batch], _rejections: &[Rejection]) -> Result<Option<Vec<Batch>>> {
        Ok(None)
    }

    /// Says where a row of `batch` came from, such as a file and a line.
    fn place_of(&self, batch: &Batch, _row: usize) -> String {
        format!("bad record of `{}`", batch.origin().map_or(self.name(), str::to_owned))
    }

    /// Deals with rows of `batch` that the sink has rejected, here numbered within that batch. If it
    /// succeeds, they are left out of the commit, and the table keeps the dead letters that it returns.
    async fn reject(
        &mut self,
        batch: &Batch,
        rejections: &[Rejection],
        policy: OnBadRecord,
    ) -> Result<Vec<DeadLetter>> {
        let Some(rows) = batch.rows_in_memory() else { return Ok(Vec::new()) };
        let mut letters = Vec::new();
        for Rejection { row, column, problem, .. } in rejections {
            let cause = format!("column `{column}` {problem}");
            let (mut letter, mut shown) =
                (DeadLetter::new(self.place_of(batch, *row), cause), Vec::new());
            for (field, values) in rows.schema().fields().iter().zip(rows.columns()) {
                let value = array_value_to_string(values, *row)?;
                shown.push(format!("{value:.60}"));
                letter = letter.with_part(field.name(), values.is_valid(*row).then_some(value));
            }
            letter.cause += &format!(", in the row {shown:?}");
            letters.push(letter.allowed_by(policy)?);
        }
        Ok(letters)
    }

    /// Gives up the lock, and reports on the time since `claim`.
    async fn close(&mut self) -> Result<SourceReport> {
        Ok(SourceReport::default())
    }
}

/// A source, or the settings for one.
pub trait IntoSource {
    /// Makes the source.
    fn into_source(self) -> Box<dyn Source>;
}

impl<S: Source + 'static> IntoSource for S {
    fn into_source(self) -> Box<dyn Source> {
        Box::new(self)
    }
}

impl IntoSource for Box<dyn Source> {
    fn into_source(self) -> Box<dyn Source> {
        self
    }
}

/// What a source has met besides the changes that it yielded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceReport {
    /// Records that it could not decode, and has stored by itself.
    pub dead_letters: u64,
    /// Records that it passed over on purpose.
    pub skipped_records: u64,
    /// Times that changes may have been lost before they reached it.
    pub possible_gaps: u64,
}
