//! A source of your own: a file that only grows, whose lines are `id,name`.

use std::path::PathBuf;
use std::sync::Arc;

use change_stream::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use change_stream::*;

pub(crate) struct Lines(pub(crate) PathBuf);

#[async_trait]
impl Source for Lines {
    fn name(&self) -> String {
        "lines".into()
    }

    async fn describe(&mut self, _: &Run) -> Result<Description> {
        Ok(Description::new(to_rows(&[])?.schema()).with_key(["id"]))
    }

    async fn start(&mut self, target: &Target, run: &Run) -> Result<BatchGroups> {
        let text = tokio::fs::read_to_string(&self.0).await;
        let text = text.map_err(|cause| Error::new(ErrorKind::NotFound, cause))?;
        // The offset counts lines. A last one without its end may still be being written.
        let done = target.offsets.get("lines").unwrap_or(0) as usize;
        let whole = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let new: Vec<_> = whole.skip(done).collect();
        let batch = Batch::new(to_rows(&new)?).with_offset("lines", (done + new.len()) as u64);
        Ok(run.groups(futures::stream::iter([Ok(batch)])))
    }
}

/// A line with no number gets a NULL key, which the sink rejects as a bad record.
fn to_rows(lines: &[&str]) -> Result<RecordBatch> {
    let fields = || lines.iter().map(|line| line.split_once(',').unwrap_or((line, "")));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter(fields().map(|(id, _)| id.parse().ok())));
    let names: ArrayRef = Arc::new(StringArray::from_iter_values(fields().map(|(_, name)| name)));
    Ok(RecordBatch::try_from_iter_with_nullable([("id", ids, true), ("name", names, true)])?)
}
