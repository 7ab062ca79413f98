//! Local disk with puts that survive a power cut. `LocalFileSystem` never syncs.

use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart,
};

use crate::disk::{Caching, IfExists, write_atomically, write_new};

const CONCURRENT_SYNCS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct SyncedDisk(LocalFileSystem);

impl std::fmt::Display for SyncedDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("local disk")
    }
}

#[async_trait]
impl ObjectStore for SyncedDisk {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let if_exists = match options.mode {
            PutMode::Overwrite => IfExists::Replace,
            PutMode::Create => IfExists::Fail,
            PutMode::Update(_) => return self.0.put_opts(path, payload, options).await,
        };
        put(self.0.path_to_filesystem(path)?, payload, if_exists).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Upload { target: self.0.path_to_filesystem(path)?, parts: Vec::new() }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.get_ranges(path, ranges).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }
}

/// Only large checkpoints come in parts, so they are gathered and put whole.
#[derive(Debug)]
struct Upload {
    target: PathBuf,
    parts: Vec<Bytes>,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.parts.extend(part);
        futures::future::ok(()).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        put(self.target.clone(), self.parts.drain(..).collect(), IfExists::Replace).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.parts.clear();
        Ok(())
    }
}

async fn put(target: PathBuf, payload: PutPayload, if_exists: IfExists) -> Result<PutResult> {
    tokio::task::spawn_blocking(move || match write(&target, &payload, if_exists) {
        Ok(()) => Ok(PutResult { e_tag: None, version: None }),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists && if_exists == IfExists::Fail => {
            Err(Error::AlreadyExists { path: target.display().to_string(), source: cause.into() })
        }
        Err(cause) => Err(cannot_write(&target, cause)),
    })
    .await?
}

/// Writes files under fresh names. Their syncs overlap, so that the disk can serve many as one.
pub(super) async fn put_new(mut files: Vec<(PathBuf, Bytes)>, caching: Caching) -> Result<()> {
    let lane_len = files.len().div_ceil(CONCURRENT_SYNCS);
    let mut lanes = Vec::new();
    while !files.is_empty() {
        let lane = files.split_off(files.len().saturating_sub(lane_len));
        lanes.push(tokio::task::spawn_blocking(move || {
            lane.iter().try_for_each(|(path, content)| {
                write_new(path, content, caching).map_err(|cause| cannot_write(path, cause))
            })
        }));
    }
    for lane in lanes {
        lane.await??;
    }
    Ok(())
}

fn cannot_write(target: &std::path::Path, cause: io::Error) -> Error {
    let path = target.display().to_string();
    match cause.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            Error::PermissionDenied { path, source: cause.into() }
        }
        _ => Error::Generic {
            store: "local disk",
            source: format!("cannot write {path}: {cause}").into(),
        },
    }
}

fn write(target: &std::path::Path, payload: &PutPayload, if_exists: IfExists) -> io::Result<()> {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    if if_exists == IfExists::Replace {
        // Hadoop keeps a checksum beside each file that it writes, which would no longer match.
        fs::remove_file(target.with_file_name(format!(".{name}.crc"))).ok();
    }
    // A leading dot hides it from every reader. Vacuum knows the suffix.
    let staged = target.with_file_name(format!(".{}.staged", uuid::Uuid::new_v4().simple()));
    write_atomically(target, &staged, payload, if_exists)
}
