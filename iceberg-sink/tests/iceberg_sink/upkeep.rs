//! A table that tends itself.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use iceberg::spec::DataContentType;
use iceberg_sink::{Clock, IcebergSink, OutputMode};

use crate::support::{Lake, NO_OFFSETS, changes, ids, quick_or_long};

/// A clock that is ahead by the seconds beside it.
fn clock() -> (Clock, Arc<AtomicU64>) {
    let seconds = Arc::new(AtomicU64::new(0));
    let ahead = seconds.clone();
    (Clock::new(move || SystemTime::now() + Duration::from_secs(ahead.load(Relaxed))), seconds)
}

fn file_count(folder: &Path) -> usize {
    let count = |path: &Path| if path.is_dir() { file_count(path) } else { 1 };
    folder.read_dir().unwrap().map(|it| count(&it.unwrap().path())).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn snapshots_manifests_and_files_level_off() {
    let commit_count = quick_or_long(400, 10_000);
    for (version, mode) in
        [(2, OutputMode::Update), (3, OutputMode::Update), (2, OutputMode::Append)]
    {
        let (lake, (clock, seconds), mut peaks) = (Lake::new(), clock(), [[0; 4]; 2]);
        let sink = lake.keyed(version).output_mode(mode).upkeep(true).clock(clock);
        // The clock gets weeks ahead of the files' times, so a file being written would pass for an orphan.
        let sink = sink.orphan_age(Duration::from_secs(180 * commit_count as u64 + 3600));
        for stint in 0..10 {
            let mut open = sink.clone().open().await.unwrap();
            for commit in stint * commit_count / 10..(stint + 1) * commit_count / 10 {
                seconds.fetch_add(180, Relaxed);
                open.write(&changes([("UPDATE", commit % 97, commit)]), NO_OFFSETS).await.unwrap();
            }
            open.close().await.unwrap();
            let snapshot_count = lake.table().await.metadata().snapshots().len();
            let counts = [
                snapshot_count,
                lake.manifests().await.len(),
                lake.files().await.len(),
                file_count(&lake.folder()),
            ];
            peaks[stint as usize / 5]
                .iter_mut()
                .zip(counts)
                .for_each(|(peak, count)| *peak = count.max(*peak));
        }
        let [early, late] = peaks;
        assert!(
            early.iter().zip(late).all(|(early, late)| late <= early * 3 / 2 + 10),
            "{version} {mode:?}: {peaks:?}"
        );
        assert!(
            late.iter().zip([60, 40, 60, 300]).all(|(late, most)| *late <= most),
            "{version} {mode:?}: {peaks:?}"
        );
        assert_eq!(
            lake.rows().await.len() as i64,
            if mode == OutputMode::Update { 97 } else { commit_count }
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn on_request_it_leaves_one_file_and_nothing_of_the_deleted_rows() {
    for version in [2, 3] {
        let (lake, (clock, seconds)) = (Lake::new(), clock());
        let mut sink = lake.keyed(version).upkeep(false).clock(clock).open().await.unwrap();
        for change in [
            ("INSERT", 1, 0),
            ("INSERT", 2, 0),
            ("INSERT", 3, 0),
            ("DELETE", 2, 0),
            ("UPDATE", 3, 7),
        ] {
            sink.write(&changes([change]), NO_OFFSETS).await.unwrap();
        }
        let report = sink.tend().await.unwrap();
        assert_eq!((report.added_files, report.expired_snapshots, report.deleted_files), (1, 0, 0));
        let files = lake.files().await;
        assert_eq!(
            Vec::from_iter(files.iter().map(|it| (it.content_type(), it.record_count()))),
            [(DataContentType::Data, 2)]
        );

        seconds.store(6 * 24 * 3600, Relaxed);
        sink.tend().await.unwrap();
        assert_eq!(
            (
                lake.table().await.metadata().snapshots().len(),
                file_count(&lake.folder().join("data"))
            ),
            (1, 1)
        );
        sink.write(&changes([("UPDATE", 1, 8)]), NO_OFFSETS).await.unwrap();
        assert_eq!(lake.rows().await, ["1,8", "3,7"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_orphan_goes_once_it_is_old_unless_the_table_forbids_it() {
    for may_delete in [true, false] {
        let (lake, (clock, seconds)) = (Lake::new(), clock());
        let sink = lake
            .sink()
            .schema(ids([]).schema())
            .table_property("gc.enabled", may_delete.to_string());
        let mut sink = sink.clock(clock).open().await.unwrap();
        sink.write(&ids([1]), NO_OFFSETS).await.unwrap();
        let files = ["data/lost.parquet", "metadata/lost.avro", "data/notes.txt"]
            .map(|it| lake.folder().join(it));
        files.iter().for_each(|it| std::fs::write(it, "x").unwrap());
        for (days, are_kept) in [(2, true), (4, !may_delete)] {
            seconds.store(days * 24 * 3600, Relaxed);
            sink.tend().await.unwrap();
            assert_eq!(files.each_ref().map(|it| it.exists()), [are_kept, are_kept, true]);
        }
        assert_eq!(lake.ids().await, [1]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_within_the_folder_of_another_is_no_orphan() {
    let (lake, (clock, seconds)) = (Lake::new(), clock());
    let mut outer = lake.sink().schema(ids([]).schema()).clock(clock).open().await.unwrap();
    let inner =
        IcebergSink::builder(lake.config(), "lake.web.clicks.data").schema(ids([]).schema());
    inner.open().await.unwrap().write(&ids([1]), NO_OFFSETS).await.unwrap();
    seconds.store(4 * 24 * 3600, Relaxed);
    assert_eq!(outer.tend().await.unwrap().deleted_files, 0);
}
