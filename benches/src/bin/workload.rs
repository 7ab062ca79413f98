//! Writes a merge workload as Parquet: the files of a base table, and a change file per commit.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use clap::Parser;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use pixels_benchdefs::{Benchmark, KeyDistribution, RowGenerator};

const BATCH_ROWS: u64 = 1 << 16;

/// Writes OUT/base/*.parquet and OUT/changes/*.parquet. Changes are 80% updates, 10% inserts and
/// 10% deletes, with no key twice in a file, since SQL MERGE refuses that.
#[derive(Debug, Parser)]
struct Workload {
    /// `hybench`, `chbenchmark` or a definitions file
    #[arg(long, default_value = "hybench")]
    benchmark: String,
    #[arg(long, default_value = "savingaccount")]
    table: String,
    #[arg(long, default_value_t = 10_000_000)]
    rows: u64,
    #[arg(long, default_value_t = 10)]
    files: u64,
    #[arg(long, default_value_t = 300)]
    commits: usize,
    /// Per commit
    #[arg(long, default_value_t = 10_000)]
    changes: usize,
    /// Choose keys by Zipf's law
    #[arg(long)]
    skew: bool,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long)]
    out: PathBuf,
}

fn main() -> Result<()> {
    let workload = Workload::parse();
    let benchmark = Benchmark::load(&workload.benchmark)?;
    let table = benchmark.find_table(&workload.table)?;
    let rows = RowGenerator::new(table, workload.seed);

    for file in 0..workload.files {
        let start = |file| workload.rows * file / workload.files;
        let batches = rows.batches(start(file)..start(file + 1), BATCH_ROWS);
        write(&workload.out.join(format!("base/part-{file:05}.parquet")), rows.schema(), batches)?;
    }
    let mut changes = rows
        .changes(workload.rows)
        .with_distinct_keys(true)
        .with_distribution(if workload.skew {
            KeyDistribution::Skewed
        } else {
            KeyDistribution::Uniform
        })
        .build()?;
    for commit in 0..workload.commits {
        let path = workload.out.join(format!("changes/{commit:05}.parquet"));
        write(&path, changes.schema(), [changes.next_batch(workload.changes)])?;
    }
    println!("key={}", table.definition().primary_key().join(","));
    Ok(())
}

fn write(
    path: &Path,
    schema: SchemaRef,
    batches: impl IntoIterator<Item = pixels_benchdefs::Result<RecordBatch>>,
) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(File::create(path)?, schema, Some(properties))?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    writer.close()?;
    Ok(())
}
