//! Commits any stream of Arrow changes to a table, exactly once.
//!
//! A [`Pipeline`] joins a [`Source`] to a [`Sink`]. It brings triggers, retries, dead letters, a
//! graceful stop and metrics, and [`Pipelines`] runs many under one memory budget. A [`Mirror`] runs one
//! for each table of a database.
//!
//! ```
//! use std::sync::Arc;
//!
//! use change_stream::arrow::array::{ArrayRef, Int64Array, RecordBatch};
//! use change_stream::testing::MemorySink;
//! use change_stream::*;
//!
//! /// Yields one batch, unless the table has it.
//! struct Greeting(RecordBatch);
//!
//! #[async_trait]
//! impl Source for Greeting {
//!     fn name(&self) -> String {
//!         "greeting".into()
//!     }
//!
//!     async fn describe(&mut self, _: &Run) -> Result<Description> {
//!         Ok(Description::new(self.0.schema()).with_key(["id"]))
//!     }
//!
//!     async fn start(&mut self, target: &Target, run: &Run) -> Result<BatchGroups> {
//!         let batch = Batch::new(self.0.clone()).with_offset("greeting", 1);
//!         let is_new = target.offsets.get("greeting").is_none();
//!         Ok(run.groups(futures::stream::iter(is_new.then_some(Ok(batch)))))
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let rows = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![7])) as ArrayRef)])?;
//! let table = MemorySink::default();
//! for _ in 0..2 {
//!     Pipeline::new(Greeting(rows.clone()), table.clone()).run(CancellationToken::new()).await?;
//! }
//! assert_eq!(table.batches(), [rows]);
//! # Ok(())
//! # }
//! ```
//!
//! Each commit holds its rows and the source's [offsets](Offsets), and each start resumes after the
//! offsets that the table has. That is all the state there is.
//!
//! The `testing` feature adds `testing`: a sink in memory, and the checks that a source or a sink of
//! your own should pass.

mod batch;
mod change_builder;
mod column_builder;
mod dead_letters;
mod description;
mod discard;
mod error;
mod evolution;
mod job_state;
mod memory;
mod names;
mod offsets;
mod pipeline;
mod run;
mod sink;
mod source;
mod table_name;
#[cfg(feature = "testing")]
pub mod testing;
mod trigger;
mod value;

pub use arrow;
pub use async_trait::async_trait;
pub use lake_store::ErrorKind;
pub use tokio_util::sync::CancellationToken;

pub use batch::{Batch, BatchGroups, Rejection};
pub use change_builder::ChangeBuilder;
pub use dead_letters::{DeadLetter, DeadLetterFile, OnBadRecord};
pub use description::{Description, KeyShard, UNAVAILABLE_VALUE, UNAVAILABLE_VALUE_BASE64};
pub use discard::Discard;
pub use error::{BoxError, Error, Result};
pub use evolution::{
    COLUMN_ID, OnSchemaChange, SOURCE_TYPE, SourceColumn, column_id, initial_value, is_whole,
    mark_whole, with_initial_value,
};
pub use job_state::{JobPhase, JobState, Worker};
pub use memory::{MemoryBudget, Priority, Reservation};
pub use names::{field_named, position_of, same_name};
pub use offsets::{OffsetConflict, Offsets, StoredOffset};
pub use pipeline::{Mirror, Pipeline, Pipelines, TableFinder, Totals};
pub use run::Run;
pub use sink::{Commit, CommitReport, Outcome, Sink, TableSummary, Target, Writer};
pub use source::{IntoSource, Source, SourceReport};
pub use table_name::TableName;
pub use trigger::{Groups, Trigger};
pub use value::{MICROS_PER_DAY, SQL_DAYS, Value};
