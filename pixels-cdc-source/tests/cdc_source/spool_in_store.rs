//! The spool in an object store, which may fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result as StoreResult,
};
use pixels_cdc_source::*;

use crate::support::{Shop, drain, ids};

const LEASE: Duration = Duration::from_millis(500);

/// Fails its put or get of one number, before or after that takes effect.
#[derive(Debug)]
struct Flaky {
    content: Arc<InMemory>,
    calls: AtomicUsize,
    failing: std::ops::Range<usize>,
    takes_effect: bool,
}

impl Flaky {
    async fn call<T>(&self, effect: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        if !self.failing.contains(&self.calls.fetch_add(1, SeqCst)) {
            return effect.await;
        }
        if self.takes_effect {
            effect.await.ok();
        }
        Err(object_store::Error::Generic { store: "flaky", source: "a scripted fault".into() })
    }
}

impl std::fmt::Display for Flaky {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("flaky")
    }
}

#[async_trait]
impl ObjectStore for Flaky {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> StoreResult<PutResult> {
        self.call(self.content.put_opts(path, payload, options)).await
    }
    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> StoreResult<Box<dyn MultipartUpload>> {
        self.call(self.content.put_multipart_opts(path, options)).await
    }
    async fn get_opts(&self, path: &Path, options: GetOptions) -> StoreResult<GetResult> {
        self.call(self.content.get_opts(path, options)).await
    }
    fn delete_stream(
        &self,
        paths: BoxStream<'static, StoreResult<Path>>,
    ) -> BoxStream<'static, StoreResult<Path>> {
        self.content.delete_stream(paths)
    }
    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, StoreResult<ObjectMeta>> {
        self.content.list(prefix)
    }
    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> StoreResult<ListResult> {
        self.content.list_with_delimiter(prefix).await
    }
    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> StoreResult<()> {
        self.content.copy_opts(from, to, options).await
    }
}

fn source(shop: &Shop, store: Arc<dyn ObjectStore>) -> CdcSourceBuilder {
    shop.source().spool_in_store(store, "checkpoint").target("table-1", None).lease_time(LEASE)
}

/// Appends the ids after those in `table`, as a sink that commits offsets with its rows would.
async fn run_job(source: CdcSourceBuilder, table: &mut Vec<i64>) -> Result<()> {
    let source = source.end_when_idle(true).open().await?;
    let handle = source.handle();
    let consume = async {
        let mut changes = source.resume_after(Some(table.len() as u64)).await?;
        while let Some(batch) = changes.try_next().await? {
            table.extend(ids(std::slice::from_ref(&batch)));
            handle.release(batch.last_offset).await?;
        }
        Ok(())
    };
    consume.await.and(handle.close().await)
}

#[tokio::test(flavor = "multi_thread")]
async fn no_failed_call_loses_or_repeats_a_record() {
    let try_failing = |(call, takes_effect): (usize, bool)| async move {
        let (shop, content) = (
            Shop::with(Simulator::builder().max_reply_records(10)).await,
            Arc::new(InMemory::new()),
        );
        shop.publish_in_order(0..30).await;
        let store =
            Arc::new(Flaky { content, calls: 0.into(), failing: call..call + 1, takes_effect });
        let mut table = Vec::new();
        while let Err(error) = run_job(source(&shop, store.clone()).buckets([0]), &mut table).await
        {
            assert!(error.is_retryable(), "call {call}: {error}");
        }
        assert!(table.into_iter().eq(0..30), "call {call}");
        store.calls.load(SeqCst) > call
    };
    let cases = (0..40).flat_map(|call| [(call, false), (call, true)]);
    let was_reached: Vec<_> =
        futures::stream::iter(cases).map(try_failing).buffered(8).collect().await;
    assert!(was_reached[20] && !was_reached[79], "{was_reached:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_live_holder_is_respected_and_a_dead_one_is_waited_out() {
    let (shop, content) = (Shop::start().await, Arc::new(InMemory::new()));
    let store = Arc::new(Flaky {
        content: content.clone(),
        calls: 0.into(),
        failing: 1 << 30..usize::MAX,
        takes_effect: false,
    });
    let holder = source(&shop, store.clone()).lease_time(4 * LEASE).open().await.unwrap();
    shop.publish_in_order(0..3).await;
    let mut changes = holder.resume_after(None).await.unwrap();
    changes.next().await.unwrap().unwrap();
    assert!(matches!(source(&shop, content.clone()).open().await, Err(Error::SpoolLocked { .. })));

    // From here on the holder cannot reach the store, as if it had been killed.
    store.calls.store(1 << 30, SeqCst);
    let successor = source(&shop, content.clone()).open().await.unwrap();
    assert_eq!(successor.handle().stats().possible_gaps, 1);
    shop.publish_in_order(3..5).await;
    store.calls.store(0, SeqCst);
    assert!(matches!(changes.next().await, Some(Err(Error::LeaseLost { .. }))));

    successor.handle().close().await.unwrap();
    assert_eq!(ids(&drain(source(&shop, content), None).await.unwrap()), [0, 1, 2, 3, 4]);
}
