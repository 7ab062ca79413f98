//! Local disk with puts that survive a power cut. `LocalFileSystem` never syncs.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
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
        let overwrite = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => return self.0.put_opts(path, payload, options).await,
        };
        put(self.0.path_to_filesystem(path)?, payload, overwrite).await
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
        put(self.target.clone(), self.parts.drain(..).collect(), true).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.parts.clear();
        Ok(())
    }
}

async fn put(target: PathBuf, payload: PutPayload, overwrite: bool) -> Result<PutResult> {
    tokio::task::spawn_blocking(move || match write_atomically(&target, &payload, overwrite) {
        Ok(()) => Ok(PutResult { e_tag: None, version: None }),
        Err(cause) => {
            let (path, kind) = (target.display().to_string(), cause.kind());
            Err(match kind {
                ErrorKind::AlreadyExists if !overwrite => {
                    Error::AlreadyExists { path, source: cause.into() }
                }
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                    Error::PermissionDenied { path, source: cause.into() }
                }
                _ => Error::Generic {
                    store: "local disk",
                    source: format!("cannot write {path}: {cause}").into(),
                },
            })
        }
    })
    .await?
}

/// The file gets its name only once its content is on disk, so it is never seen torn.
fn write_atomically(
    target: &std::path::Path,
    payload: &PutPayload,
    overwrite: bool,
) -> io::Result<()> {
    let folder = target.parent().ok_or(ErrorKind::InvalidInput)?;
    create_folder(folder)?;
    if overwrite && folder.ends_with("_delta_log") {
        // Hadoop keeps a checksum beside each file that it writes, which would no longer match.
        let name = target.file_name().unwrap_or_default().to_string_lossy();
        let _ = fs::remove_file(folder.join(format!(".{name}.crc")));
    }
    // A leading dot hides it from every Delta reader. Vacuum knows the suffix.
    let staged = folder.join(format!(".{}.staged", uuid::Uuid::new_v4().simple()));
    let outcome = File::create_new(&staged).and_then(|mut file| {
        payload.iter().try_for_each(|part| file.write_all(part))?;
        file.sync_data()?;
        if overwrite { fs::rename(&staged, target) } else { fs::hard_link(&staged, target) }
    });
    if outcome.is_err() || !overwrite {
        // A leftover is harmless, and must not turn a landed commit into a failure.
        let _ = fs::remove_file(&staged);
    }
    outcome.and_then(|()| sync_folder(folder))
}

fn create_folder(folder: &std::path::Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    match fs::create_dir(folder) {
        Err(_) if folder.is_dir() => sync_folder(parent),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
            Err(ErrorKind::NotADirectory.into())
        }
        outcome => outcome.and_then(|()| sync_folder(parent)),
    }
}

fn sync_folder(folder: &std::path::Path) -> io::Result<()> {
    // Windows cannot open a folder, and journals its entries anyway.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
