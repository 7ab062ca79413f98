//! A table in a test store.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use arrow::array::RecordBatch;
use bytes::Bytes;
use delta_merge::{
    Commit, MergeReport, MergeSink, MergeSinkBuilder, TableLocation, TableReader, TableUpkeep,
};
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::Value;

use super::{TestStore, changes, render, sorted};

#[derive(Debug, Clone, Default)]
pub(crate) struct Table {
    pub(crate) store: TestStore,
}

impl Table {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// A table whose files are dated by `clock`.
    pub(crate) fn with_clock(clock: &TestClock) -> Self {
        let mut table = Self::new();
        table.store.stamps.clock = Some(Arc::new(clock.reader()));
        table
    }

    pub(crate) fn other_client(&self) -> Self {
        Self { store: self.store.other_client() }
    }

    pub(crate) fn location(&self) -> TableLocation {
        TableLocation::in_store(Arc::new(self.store.clone()), "table".into())
    }

    /// A sink for the columns of the short notation. Upkeep is off, so that versions can be counted.
    pub(crate) fn sink(&self) -> MergeSinkBuilder {
        MergeSink::builder(self.location())
            .schema(changes("").schema())
            .primary_key(["id"])
            .op_column("op")
            .previous_key_column("previous")
            .unchanged_column("unchanged")
            .upkeep(false)
    }

    /// Opens `sink` and makes a commit of each part of `commits` between slashes.
    pub(crate) async fn play(sink: MergeSinkBuilder, commits: &str) -> MergeSink {
        let mut sink = sink.open().await.unwrap();
        for text in commits.split('/') {
            Self::commit(&mut sink, changes(text)).await.unwrap();
        }
        sink
    }

    pub(crate) async fn commit(
        sink: &mut MergeSink,
        rows: RecordBatch,
    ) -> delta_merge::Result<MergeReport> {
        sink.commit(&Commit::new().with_batches([rows])).await
    }

    pub(crate) fn upkeep(&self) -> TableUpkeep {
        TableUpkeep::new(self.location())
    }

    /// Reads past any faults, and adds no calls to the record.
    pub(crate) async fn reader(&self) -> TableReader {
        TableReader::open(self.other_client().location()).await.unwrap()
    }

    pub(crate) async fn rows(&self, columns: &[&str]) -> Vec<String> {
        let batches: Vec<_> = self.reader().await.scan().try_collect().await.unwrap();
        sorted(render(&batches, columns))
    }

    pub(crate) async fn rows_at(&self, version: u64, columns: &[&str]) -> Vec<String> {
        let reader = TableReader::open_version(self.other_client().location(), version).await;
        let batches: Vec<_> = reader.unwrap().scan().try_collect().await.unwrap();
        sorted(render(&batches, columns))
    }

    /// The keys and values, such as `1,a 2,b`.
    pub(crate) async fn values(&self) -> String {
        self.rows(&["id", "value"]).await.join(" ")
    }

    /// The actions of one kind in the entry of `version`.
    pub(crate) async fn actions(&self, version: u64, kind: &str) -> Vec<Value> {
        let entry = self.get(&format!("_delta_log/{version:020}.json")).await;
        let lines = serde_json::Deserializer::from_slice(&entry).into_iter::<Value>();
        lines.filter_map(|line| line.unwrap().get(kind).cloned()).collect()
    }

    /// Commits `actions` as another engine would.
    pub(crate) async fn append_entry(&self, actions: impl IntoIterator<Item = Value>) {
        let version = self.reader().await.version() + 1;
        let lines: String = actions.into_iter().map(|action| format!("{action}\n")).collect();
        self.put(&format!("_delta_log/{version:020}.json"), lines).await;
    }

    pub(crate) async fn get(&self, name: &str) -> Bytes {
        self.store.content.get(&path(name)).await.unwrap().bytes().await.unwrap()
    }

    pub(crate) async fn put(&self, name: &str, content: impl Into<Bytes>) {
        self.store.content.put(&path(name), content.into().into()).await.unwrap();
        self.store.stamps.note(&path(name));
    }

    pub(crate) async fn delete(&self, name: &str) {
        self.store.content.delete(&path(name)).await.unwrap();
    }

    /// The names of all files, relative to the table.
    pub(crate) async fn files(&self) -> Vec<String> {
        let names = self
            .store
            .content
            .list(None)
            .map_ok(|file| file.location.as_ref()["table/".len()..].to_owned());
        names.try_collect().await.unwrap()
    }

    /// The same files, written now.
    pub(crate) async fn copy(&self) -> Self {
        let copy = Self::new();
        for name in self.files().await {
            copy.put(&name, self.get(&name).await).await;
        }
        copy
    }
}

fn path(name: &str) -> Path {
    Path::parse(format!("table/{name}")).unwrap()
}

/// A clock that stands still between the times that it is set to.
#[derive(Debug, Clone)]
pub(crate) struct TestClock(Arc<Mutex<SystemTime>>);

impl TestClock {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(SystemTime::now())))
    }

    /// The Delta kernel goes by the system's time, and keeps all that is dated after it.
    pub(crate) fn in_the_past() -> Self {
        Self(Arc::new(Mutex::new(SystemTime::UNIX_EPOCH + Duration::from_secs(1_600_000_000))))
    }

    pub(crate) fn advance(&self, span: Duration) {
        *self.0.lock().unwrap() += span;
    }

    pub(crate) fn set_millis(&self, millis: u64) {
        *self.0.lock().unwrap() = SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
    }

    pub(crate) fn advance_days(&self, days: u64) {
        self.advance(Duration::from_hours(24 * days));
    }

    pub(crate) fn reader(&self) -> impl Fn() -> SystemTime + Send + Sync + use<> {
        let now = self.0.clone();
        move || *now.lock().unwrap()
    }
}
