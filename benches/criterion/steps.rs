//! The steps that a change goes through, each on 10,000 changes.

#![allow(missing_docs, reason = "criterion's macro declares a public function")]

use std::hint::black_box;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringViewArray};
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use delta_merge::internals::{Folder, Index};
use delta_merge::{Commit, MemoryBudget, MergeSink, MergeSinkBuilder, TableLocation};
use pixels_benchdefs::{Benchmark, BenchmarkTable, OP_COLUMN, RowGenerator};
use pixels_cdc_source::{DecodeOptions, Decoder, Operation, Simulator};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tokio::runtime::Runtime;

const ROWS: u64 = 1_000_000;
const CHANGES: usize = 10_000;

fn tables() -> [BenchmarkTable; 2] {
    [("hybench", "savingaccount"), ("chbenchmark", "stock")].map(|(benchmark, table)| {
        Benchmark::load(benchmark).unwrap().find_table(table).unwrap().clone()
    })
}

fn sink_for(table: &BenchmarkTable, folder: &tempfile::TempDir) -> MergeSinkBuilder {
    MergeSink::builder(TableLocation::local(folder.path()).unwrap())
        .schema(table.definition().schema())
        .primary_key(table.definition().primary_key())
        .op_column(OP_COLUMN)
}

fn decode(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("decode");
    group.throughput(Throughput::Elements(CHANGES as u64));
    for table in tables() {
        let definition = table.definition();
        let mut changes = RowGenerator::new(&table, 1).changes(ROWS).build().unwrap();
        let mut rows = changes.next_batch(CHANGES).unwrap();
        let names = rows.remove_column(rows.num_columns() - 1);
        let operations: Vec<_> =
            names.as_string::<i32>().iter().flatten().filter_map(Operation::from_name).collect();
        let reply = Runtime::new().unwrap().block_on(async {
            let server = Simulator::builder().table(definition.clone()).start().await.unwrap();
            server
                .encode(definition.database(), table.name(), &rows, &operations)
                .unwrap()
                .to_reply()
        });
        let decoder = Decoder::new(definition.clone(), DecodeOptions::default()).unwrap();
        group.bench_function(table.name(), |b| {
            b.iter(|| decoder.decode(black_box(&reply)).unwrap())
        });
    }
}

fn fold(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fold");
    group.throughput(Throughput::Elements(CHANGES as u64));
    for table in tables() {
        // Few rows, so that most keys change several times.
        let mut changes = RowGenerator::new(&table, 1).changes(2_000).build().unwrap();
        let changes = changes.next_batch(CHANGES).unwrap();
        let folder = Folder::new(sink_for(&table, &tempfile::tempdir().unwrap())).unwrap();
        group
            .bench_function(table.name(), |b| b.iter(|| folder.fold(black_box(&changes)).unwrap()));
    }
}

fn index(criterion: &mut Criterion) {
    type Keys = fn(Vec<u64>) -> ArrayRef;
    let integers: Keys =
        |ids| Arc::new(Int64Array::from_iter_values(ids.into_iter().map(u64::cast_signed)));
    let texts: Keys =
        |ids| Arc::new(StringViewArray::from_iter_values(ids.iter().map(|id| format!("{id:036}"))));
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let wanted: Vec<_> = (0..CHANGES).map(|_| random.random_range(0..ROWS)).collect();

    let mut group = criterion.benchmark_group("index");
    for (kind, keys) in [("integer", integers), ("text", texts)] {
        let (stored, wanted) = ([keys((0..ROWS).collect())], [keys(wanted.clone())]);
        let build = |memory| Index::build(&stored, &memory).unwrap();
        group.throughput(Throughput::Elements(ROWS));
        group.bench_function(format!("build/{kind}"), |b| {
            b.iter(|| build(MemoryBudget::unlimited()))
        });
        group.throughput(Throughput::Elements(CHANGES as u64));
        for (place, memory) in
            [("memory", MemoryBudget::unlimited()), ("disk", MemoryBudget::new(0))]
        {
            let index = build(memory);
            group.bench_function(format!("probe/{kind}/{place}"), |b| {
                b.iter(|| index.count(&wanted).unwrap())
            });
        }
    }
}

fn commit(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    let mut group = criterion.benchmark_group("commit");
    group.throughput(Throughput::Elements(CHANGES as u64)).sample_size(10);
    for table in tables() {
        let (folder, rows) = (tempfile::tempdir().unwrap(), RowGenerator::new(&table, 1));
        let mut sink = runtime.block_on(async {
            let base = futures::stream::iter(rows.batches(0..ROWS, 1 << 16));
            sink_for(&table, &folder).replace(base).await.unwrap();
            sink_for(&table, &folder).open().await.unwrap()
        });
        let mut changes = rows.changes(ROWS).build().unwrap();
        group.bench_function(table.name(), |b| {
            let next = || Commit::new().with_batches([changes.next_batch(CHANGES).unwrap()]);
            let apply = |commit| runtime.block_on(sink.commit(&commit)).unwrap();
            b.iter_batched(next, apply, BatchSize::PerIteration);
        });
        runtime.block_on(sink.close()).unwrap();
    }
}

criterion_group!(steps, decode, fold, index, commit);
criterion_main!(steps);
