//! What a source tells a sink about its changes.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::datatypes::{FieldRef, SchemaRef};

use crate::BoxError;

/// The columns of a source's changes, and the part that each plays.
///
/// A change is a row with the table's columns, and up to three that describe it. Names match in any
/// letter case. The default says nothing, and leaves the columns to the table.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
#[must_use]
pub struct Description {
    /// All the columns of a batch. A missing table is created from them.
    pub schema: Option<SchemaRef>,
    /// The columns that identify a row.
    pub key: Vec<String>,
    /// A text column with `INSERT`, `UPDATE`, `SNAPSHOT`, `DELETE` or `TRUNCATE`, or Debezium's
    /// letter for it. Without one, every row is an upsert.
    pub op_column: Option<String>,
    /// A struct of the key columns. Where it is not NULL, the row moves from that key to its own.
    pub previous_key_column: Option<String>,
    /// A list of the names of the columns that keep their old value.
    pub unchanged_column: Option<String>,
    /// Columns about the change itself, such as its transaction. A log keeps them, and a keyed table
    /// leaves them out.
    pub context_columns: Vec<String>,
    /// The name under which a log keeps the [offset of each row](crate::Batch::with_row_offsets), if
    /// batches have those.
    pub offset_column: Option<String>,
    /// Columns that the source computes from the key, and adds only if the table has them. A sink
    /// creates one only to partition by it, and an update does not change it.
    pub derived_columns: Vec<FieldRef>,
    /// The keys that this source has, if others have the rest.
    pub shard: Option<KeyShard>,
    /// Whether only a few commits will come, so that an index or upkeep is not worth starting.
    pub is_brief: bool,
}

impl Description {
    /// Changes with these columns.
    pub fn new(schema: SchemaRef) -> Self {
        Self { schema: Some(schema), ..Self::default() }
    }

    /// Sets [`key`](Self::key).
    pub fn with_key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets [`op_column`](Self::op_column).
    pub fn with_op_column(self, name: impl Into<String>) -> Self {
        Self { op_column: Some(name.into()), ..self }
    }
}

type Assign = dyn Fn(&[ArrayRef]) -> Result<UInt32Array, BoxError> + Send + Sync;

/// One of several parts into which a table's keys are divided.
#[derive(Clone)]
pub struct KeyShard {
    index: u32,
    count: NonZeroU32,
    scheme: Arc<str>,
    assign: Arc<Assign>,
}

impl KeyShard {
    /// Shard `index` of `count`, counted from 0. `None` unless `index` is below `count`.
    ///
    /// `assign` gives a number for each key, from the key's columns as the table types them. The key
    /// belongs to the shard of that number modulo `count`, and to the first for a NULL. `scheme`
    /// names the function: **one that gives other numbers must have another name**.
    pub fn new(
        index: u32,
        count: u32,
        scheme: &str,
        assign: impl Fn(&[ArrayRef]) -> Result<UInt32Array, BoxError> + Send + Sync + 'static,
    ) -> Option<Self> {
        let count = NonZeroU32::new(count).filter(|count| index < count.get())?;
        Some(Self { index, count, scheme: scheme.into(), assign: Arc::new(assign) })
    }

    /// Which it is, from 0.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// How many there are.
    pub fn count(&self) -> NonZeroU32 {
        self.count
    }

    /// The name of the function that divides the keys.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// The shard of each key, if the function succeeds.
    pub fn assign(&self, key_columns: &[ArrayRef]) -> Result<Vec<u32>, BoxError> {
        let numbers = (self.assign)(key_columns)?;
        Ok(numbers.iter().map(|number| number.unwrap_or(0) % self.count).collect())
    }
}

impl fmt::Debug for KeyShard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shard({}/{})", self.index, self.count)
    }
}

/// What Debezium sends in place of a large text or binary value that did not change.
pub const UNAVAILABLE_VALUE: &str = "__debezium_unavailable_value";

/// The same in Base64, as it stands for a binary value in JSON.
pub const UNAVAILABLE_VALUE_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
