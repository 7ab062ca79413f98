//! A store in memory that records its calls and fails or waits on request.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::*;
use tokio::sync::Barrier;

#[derive(Debug, Clone)]
pub(crate) enum Fault {
    /// The call fails and has no effect.
    Before,
    /// The call takes effect, and then fails.
    After,
    /// A put takes effect and its reply is lost, so the client's own retry hears "exists".
    StoredButExists,
    /// A put hears "exists" although nothing is there, as on S3 when two overlap.
    ExistsButNotStored,
    /// The call meets the test at the barrier twice, and goes ahead in the end.
    Pause(Arc<Barrier>),
    /// The call takes effect and never returns.
    Hang(Arc<Barrier>),
    /// The call goes ahead after this long.
    Slow(std::time::Duration),
}

/// Given a call's number and its text, such as `put table/x`, says what goes wrong.
type Script = Box<dyn FnMut(usize, &str) -> Option<Fault> + Send>;

#[derive(Clone, Default)]
pub(crate) struct TestStore {
    pub(crate) content: Arc<InMemory>,
    pub(crate) largest_read: Arc<AtomicU64>,
    pub(crate) stamps: Stamps,
    calls: Arc<Mutex<Vec<String>>>,
    script: Arc<Mutex<Option<Script>>>,
}

/// When files were written by a test's clock, if it has given one.
#[derive(Clone, Default)]
pub(crate) struct Stamps {
    pub(crate) clock: Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>,
    times: Arc<Mutex<HashMap<Path, SystemTime>>>,
}

impl Stamps {
    pub(crate) fn note(&self, path: &Path) {
        let now = self.clock.as_ref().map(|clock| (path.clone(), clock()));
        self.times.lock().unwrap().extend(now);
    }

    fn applied(&self, file: ObjectMeta) -> ObjectMeta {
        let time = self.times.lock().unwrap().get(&file.location).copied();
        ObjectMeta { last_modified: time.map_or(file.last_modified, Into::into), ..file }
    }
}

impl TestStore {
    /// Another way in to the same content, with calls and faults of its own.
    pub(crate) fn other_client(&self) -> Self {
        Self { content: self.content.clone(), stamps: self.stamps.clone(), ..Self::default() }
    }

    /// Also numbers the calls from zero again.
    pub(crate) fn script(&self, script: impl FnMut(usize, &str) -> Option<Fault> + Send + 'static) {
        self.take_calls();
        *self.script.lock().unwrap() = Some(Box::new(script));
    }

    /// Plays `fault` at the next call that starts with `verb` and ends with `suffix`.
    pub(crate) fn once(&self, verb: &'static str, suffix: &'static str, fault: Fault) {
        let mut fault = Some(fault);
        self.script(move |_, call| {
            fault.take_if(|_| call.starts_with(verb) && call.ends_with(suffix))
        });
    }

    pub(crate) fn take_calls(&self) -> Vec<String> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    async fn call<T>(&self, text: String, effect: impl Future<Output = Result<T>>) -> Result<T> {
        let fault = {
            let mut calls = self.calls.lock().unwrap();
            calls.push(text.clone());
            self.script.lock().unwrap().as_mut().and_then(|script| script(calls.len() - 1, &text))
        };
        let failure = || Error::Generic { store: "test", source: "a scripted fault".into() };
        let exists = || Error::AlreadyExists { path: text, source: "409".into() };
        match fault {
            None => effect.await,
            Some(Fault::Before) => Err(failure()),
            Some(Fault::After) => effect.await.and(Err(failure())),
            Some(Fault::StoredButExists) => effect.await.and(Err(exists())),
            Some(Fault::ExistsButNotStored) => Err(exists()),
            Some(Fault::Pause(barrier)) => {
                barrier.wait().await;
                barrier.wait().await;
                effect.await
            }
            Some(Fault::Slow(delay)) => {
                tokio::time::sleep(delay).await;
                effect.await
            }
            Some(Fault::Hang(barrier)) => {
                effect.await?;
                barrier.wait().await;
                std::future::pending().await
            }
        }
    }
}

#[async_trait]
impl ObjectStore for TestStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let put =
            self.content.put_opts(path, payload, options).inspect_ok(|_| self.stamps.note(path));
        self.call(format!("put {path}"), put).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.call(format!("put {path}"), self.content.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let read = self.call(format!("get {path}"), self.content.get_opts(path, options)).await?;
        self.largest_read.fetch_max(read.range.end - read.range.start, Ordering::Relaxed);
        Ok(GetResult { meta: self.stamps.applied(read.meta), ..read })
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Path| {
            let store = store.clone();
            async move {
                store
                    .call(format!("delete {path}"), store.content.delete(&path))
                    .await
                    .and(Ok(path))
            }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, stamps) = (self.clone(), self.stamps.clone());
        let listing = self.content.list(prefix).map_ok(move |file| stamps.applied(file));
        let text = format!("list {}", prefix.cloned().unwrap_or_default());
        stream::once(async move { store.call(text, async { Ok(listing) }).await })
            .try_flatten()
            .boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let text = format!("list {}", prefix.cloned().unwrap_or_default());
        let mut listing = self.call(text, self.content.list_with_delimiter(prefix)).await?;
        listing.objects = listing.objects.into_iter().map(|it| self.stamps.applied(it)).collect();
        Ok(listing)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.call(format!("copy {to}"), self.content.copy_opts(from, to, options)).await
    }
}

impl fmt::Display for TestStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("test")
    }
}

impl fmt::Debug for TestStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TestStore")
    }
}
