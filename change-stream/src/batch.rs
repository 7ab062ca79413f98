//! Changes on their way from a source to a sink.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::{Offsets, Result};

/// What a source yields: for each commit, its batches in order. An error is the last item.
pub type BatchGroups = BoxStream<'static, Result<Vec<Batch>>>;

type RowStream = BoxStream<'static, Result<RecordBatch>>;

/// Changes, and the offsets that they bring their streams to. It may have no rows.
#[derive(Clone)]
#[must_use]
pub struct Batch {
    rows: Rows,
    offsets: Offsets,
    row_offsets: Option<Arc<[u64]>>,
    origin: Option<Arc<str>>,
    attachment: Option<Arc<dyn Any + Send + Sync>>,
    is_urgent: bool,
}

#[derive(Clone)]
enum Rows {
    InMemory(RecordBatch),
    OnDemand(Arc<dyn Fn() -> RowStream + Send + Sync>),
}

impl Batch {
    /// `rows` have the columns that the source [describes](crate::Description).
    pub fn new(rows: RecordBatch) -> Self {
        Self::of(Rows::InMemory(rows))
    }

    /// Rows that are read only when a sink asks, so that a commit can be larger than memory. Each
    /// call of `read` must give the same rows.
    pub fn on_demand<S: Stream<Item = Result<RecordBatch>> + Send + 'static>(
        read: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        Self::of(Rows::OnDemand(Arc::new(move || read().boxed())))
    }

    fn of(rows: Rows) -> Self {
        Self {
            rows,
            offsets: Offsets::default(),
            row_offsets: None,
            origin: None,
            attachment: None,
            is_urgent: false,
        }
    }

    /// Records that, with these rows, `stream` has been read up to and including `offset`.
    pub fn with_offset(mut self, stream: impl Into<String>, offset: u64) -> Self {
        self.offsets.extend([(stream, offset)]);
        self
    }

    /// Gives each row's own offset, by which a log tells a key's latest row.
    pub fn with_row_offsets(self, offsets: impl Into<Arc<[u64]>>) -> Self {
        Self { row_offsets: Some(offsets.into()), ..self }
    }

    /// The offset of each row, if the source has given them.
    pub fn row_offsets(&self) -> Option<&[u64]> {
        self.row_offsets.as_deref()
    }

    /// Names where the rows come from, such as a file, for messages.
    pub fn with_origin(self, origin: impl Into<Arc<str>>) -> Self {
        Self { origin: Some(origin.into()), ..self }
    }

    /// Adds what the source wants to have at hand when it gets the batch back.
    pub fn with_attachment(self, attachment: impl Any + Send + Sync) -> Self {
        Self { attachment: Some(Arc::new(attachment)), ..self }
    }

    /// Whether to commit it without waiting for the [table's pace](crate::Writer::advised_pause), as
    /// when the source could not store it.
    pub fn with_urgency(self, is_urgent: bool) -> Self {
        Self { is_urgent, ..self }
    }

    pub(crate) fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    /// The rows, in order.
    pub fn rows(&self) -> impl Stream<Item = Result<RecordBatch>> + Send + Unpin + use<> {
        match &self.rows {
            Rows::InMemory(rows) => stream::iter([Ok(rows.clone())]).boxed(),
            Rows::OnDemand(read) => read(),
        }
    }

    /// The rows, unless they are read [on demand](Self::on_demand).
    pub fn rows_in_memory(&self) -> Option<&RecordBatch> {
        match &self.rows {
            Rows::InMemory(rows) => Some(rows),
            Rows::OnDemand(_) => None,
        }
    }

    /// The offsets.
    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    /// Where the rows come from, if the source has said.
    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref()
    }

    /// The attachment, if it has the type `T`.
    pub fn attachment<T: Any>(&self) -> Option<&T> {
        self.attachment.as_ref()?.downcast_ref()
    }

    /// The same rows, in memory.
    pub(crate) async fn load(&self) -> Result<Vec<Self>> {
        let rows: Vec<_> = self.rows().try_collect().await?;
        Ok(rows
            .into_iter()
            .map(|rows| Self { rows: Rows::InMemory(rows), ..self.clone() })
            .collect())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut batch = f.debug_struct("Batch");
        batch
            .field("rows", &self.rows_in_memory())
            .field("offsets", &self.offsets)
            .finish_non_exhaustive()
    }
}

/// One row that cannot be applied.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    /// The row's number, from zero, counted through all batches of the commit.
    pub row: usize,
    /// The column at fault.
    pub column: String,
    /// What is wrong with its value.
    pub problem: String,
}

impl Rejection {
    /// `problem` goes on from the column's name, as in "is NULL".
    pub fn new(row: usize, column: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { row, column: column.into(), problem: problem.into() }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {}: column `{}` {}", self.row, self.column, self.problem)
    }
}
