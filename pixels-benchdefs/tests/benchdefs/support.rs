use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use pixels_benchdefs::{Benchmark, BenchmarkTable, CsvReader, Result};

/// A table whose key is its first column, from a list such as `id:int,name:string`.
pub(crate) fn table(schema: &str) -> BenchmarkTable {
    let key = schema.split(':').next().unwrap();
    let text = format!(
        "tables=t\ntable.t.file=t.csv\ntable.t.delimiter=,\ntable.t.primary-keys={key}\ntable.t.schema={schema}"
    );
    Benchmark::from_properties("test", &text).unwrap().tables()[0].clone()
}

pub(crate) fn built_in_tables() -> impl Iterator<Item = BenchmarkTable> {
    Benchmark::BUILT_IN.iter().flat_map(|name| Benchmark::load(name).unwrap().tables().to_vec())
}

/// Each row as its values joined by `|`, with `_` for NULL.
pub(crate) fn render(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("_");
    let columns: Vec<_> =
        batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
    let row = |row| {
        columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|")
    };
    (0..batch.num_rows()).map(row).collect()
}

pub(crate) async fn read_all(reader: CsvReader) -> Result<Vec<String>> {
    reader.into_stream().map_ok(|batch| render(&batch)).try_concat().await
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    for word in words {
        assert!(message.contains(word), "`{word}` is not in: {message}");
    }
}
