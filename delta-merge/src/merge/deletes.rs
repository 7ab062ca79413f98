//! Looks up remembered deletes, and adds to them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::kernels::cmp::gt_eq;
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, Int64Type};
use futures::TryStreamExt;
use key_index::DistinctKeys;

use super::rules::Rules;
use crate::Result;
use crate::files::{DataFile, FileWriter, Label, Rows, TableContext};
use crate::log::deletes::Columns;
use crate::log::{DELETES_FOLDER, RememberedDeletes};
use crate::lookup::StoredRows;
use crate::protocol::Definition;
use crate::schema::stored_name;

/// Files of this size are merged no further, which bounds the work that falls on one commit.
const SETTLED_FILE_BYTES: u64 = 4 << 20;

impl RememberedDeletes {
    /// The remembered deletes of `keys`: the number of each one's key, and their sequence values.
    pub(super) async fn find(
        &self,
        rules: &Rules,
        keys: &Arc<DistinctKeys>,
    ) -> Result<(Vec<u32>, RecordBatch)> {
        let context = side_table(rules)?;
        context.trim_kept_rows(&self.files);
        let found = StoredRows::locate(&context, self.files_for(rules), keys).await?;
        let sequence: Vec<_> = (rules.key.len()..).take(rules.sequence.len()).collect();
        let fetched = found.fetch(&context, &sequence, &vec![true; found.len()]).await?;
        Ok((found.hits().map(|hit| hit.key).collect(), fetched.values))
    }

    /// Stores these deletes and more, given as their key columns and then their sequence columns.
    pub(super) async fn with(&self, rules: &Rules, mut columns: Vec<ArrayRef>) -> Result<Self> {
        let (context, clock) = (side_table(rules)?, &rules.options.clock);
        let expiry = clock.millis_before_now(rules.options.delete_retention);
        let is_current = |file: &&Arc<DataFile>| file.add.modification_time >= expiry;
        let mut files: Vec<_> = self.files_for(rules).iter().filter(is_current).cloned().collect();

        let mut row_count = columns[0].len() as u64;
        columns.push(Arc::new(Int64Array::from_value(clock.now_millis(), columns[0].len())));
        let mut batches = vec![RecordBatch::try_new(context.layout.rows_schema.clone(), columns)?];
        // As in a binary counter, so there are few files and a delete is copied few times.
        let reader = context.reader(&context.layout.all_columns());
        while let Some(file) = files.pop_if(|file| {
            file.add.size < SETTLED_FILE_BYTES && file.row_count() < Some(row_count * 2)
        }) {
            row_count += file.row_count().unwrap_or(0);
            batches.extend(reader.read(file, Rows::All).try_collect::<Vec<_>>().await?);
        }
        let rows = concat_batches(reader.schema(), &batches)?;
        let times = rows.column(rows.num_columns() - 1).as_primitive::<Int64Type>();
        let rows = filter_record_batch(&rows, &gt_eq(times, &Int64Array::new_scalar(expiry))?)?;
        files.extend(FileWriter(&context).write(rows, Label::default()).await?);

        Self::store(&context.location, Columns::of(rules), files).await
    }

    fn files_for(&self, rules: &Rules) -> &[Arc<DataFile>] {
        let layout = rules.layout();
        let are = |names: &[String], columns: &[usize]| {
            let is = |(name, &at): (&String, &usize)| {
                [layout.stored_position(name), layout.former_position(name)].contains(&Some(at))
            };
            names.len() == columns.len() && names.iter().zip(columns).all(is)
        };
        let Columns { key, sequence } = &self.columns;
        if are(key, &rules.key) && are(sequence, &rules.sequence) { &self.files } else { &[] }
    }
}

impl Columns {
    fn of(rules: &Rules) -> Self {
        let names = |columns: &[usize]| {
            columns.iter().map(|&at| stored_name(rules.layout().field(at)).to_lowercase()).collect()
        };
        Self { key: names(&rules.key), sequence: names(&rules.sequence) }
    }
}

/// The files are written and indexed as a small table's would be.
fn side_table(rules: &Rules) -> Result<TableContext> {
    let fields = |role: &'static str, columns: &[usize]| -> Vec<_> {
        let field = |(at, &column): (usize, &usize)| {
            Field::new(
                format!("{role}_{at}"),
                rules.layout().field(column).data_type().clone(),
                true,
            )
        };
        columns.iter().enumerate().map(field).collect()
    };
    let time = vec![Field::new("deleted_at_millis", DataType::Int64, true)];
    let fields = [fields("key", &rules.key), fields("sequence", &rules.sequence), time].concat();
    Ok(TableContext {
        location: rules.options.location.child(DELETES_FOLDER)?,
        layout: Definition::plain(&fields)?.layout,
        key: (0..rules.key.len()).collect(),
        // All shards merge the same files.
        scope: None,
        ..rules.context.clone()
    })
}
