//! Changes to local files that survive a power cut. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::Mutex;

/// What a write does if its file exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    /// It takes that file's place.
    Replace,
    /// It fails with [`ErrorKind::AlreadyExists`].
    Fail,
}

/// Whether a new file is worth room in the system's page cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    /// It may well be read.
    Keep,
    /// It is soon replaced. Its pages then serve the next write, and push no other file out.
    Release,
    /// It is part of a bulk load. If it is large, it goes straight to the disk.
    Bypass,
}

/// Writes `parts` to `staged`, and gives that the name `target` once it is on disk, so the file is
/// never seen torn. Both must be in one folder, which is created if need be.
pub fn write_atomically(
    target: &Path,
    staged: &Path,
    parts: impl IntoIterator<Item = impl AsRef<[u8]>>,
    if_exists: IfExists,
) -> io::Result<()> {
    create_folder_of(target)?;
    let outcome = File::create(staged).and_then(|mut file| {
        parts.into_iter().try_for_each(|part| file.write_all(part.as_ref()))?;
        file.sync_data()?;
        match if_exists {
            IfExists::Replace => fs::rename(staged, target),
            IfExists::Fail => fs::hard_link(staged, target),
        }
    });
    if outcome.is_err() || if_exists == IfExists::Fail {
        // A leftover is harmless, and must not turn a landed commit into a failure.
        fs::remove_file(staged).ok();
    }
    outcome.and_then(|()| sync_entry(target))
}

/// Writes a file whose name no reader knows yet, so that it needs no staging. Its folder is created if
/// need be.
pub fn write_new(target: &Path, content: &[u8], caching: Caching) -> io::Result<()> {
    static CREATING_FOLDER: Mutex<()> = Mutex::new(());
    let mut file = match File::create_new(target) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let _turn = CREATING_FOLDER.lock();
            create_folder_of(target)?;
            File::create_new(target)
        }
        outcome => outcome,
    }?;
    let written = if caching == Caching::Bypass { write_past_cache(&file, content) } else { Ok(0) };
    let outcome = written
        .and_then(|written| file.write_all(&content[written..]))
        .and_then(|()| file.sync_data());
    if outcome.is_err() {
        fs::remove_file(target).ok();
    }
    if caching == Caching::Release {
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).ok();
    }
    // Another thread may have just made the folder, and be yet to sync it.
    drop(CREATING_FOLDER.lock());
    outcome.and_then(|()| sync_entry(target))
}

/// Writes the start of a large `content` straight to the disk, and returns how much that was. Finding
/// fresh pages for the cache can take several times as long as the disk does.
#[cfg(target_os = "linux")]
fn write_past_cache(mut file: &File, content: &[u8]) -> io::Result<usize> {
    use rustix::fs::{OFlags, fcntl_setfl};
    const LEAST_BYTES: usize = 1 << 20;
    const CHUNK_BYTES: usize = 1 << 20;
    const ALIGNMENT: usize = 4096;

    // Some file systems refuse the flag, and others the first write.
    if content.len() < LEAST_BYTES || fcntl_setfl(file, OFlags::DIRECT).is_err() {
        return Ok(0);
    }
    let mut buffer = Vec::<u8>::with_capacity(ALIGNMENT + CHUNK_BYTES);
    let start = buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT;
    let (mut written, end) = (0, content.len() / ALIGNMENT * ALIGNMENT);
    while written < end {
        buffer.resize(start, 0);
        buffer.extend_from_slice(&content[written..end.min(written + CHUNK_BYTES)]);
        // A lasting fault comes up again when the caller writes the rest.
        let Ok(count @ 1..) = file.write(&buffer[start..]) else { break };
        written += count;
    }
    fcntl_setfl(file, OFlags::empty())?;
    Ok(written)
}

#[cfg(not(target_os = "linux"))]
fn write_past_cache(_: &File, _: &[u8]) -> io::Result<usize> {
    Ok(0)
}

/// Creates the folders that `path` lies in, durably.
pub fn create_folder_of(path: &Path) -> io::Result<()> {
    let folder = folder_of(path);
    if folder == path || folder.is_dir() {
        return Ok(());
    }
    create_folder_of(folder)?;
    match fs::create_dir(folder) {
        Err(_) if folder.is_dir() => sync_entry(folder),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
            Err(ErrorKind::NotADirectory.into())
        }
        outcome => outcome.and_then(|()| sync_entry(folder)),
    }
}

/// Makes the creation, renaming or removal of `path` durable.
pub fn sync_entry(path: &Path) -> io::Result<()> {
    // Windows cannot open a folder, and journals its entries anyway.
    if cfg!(unix) { File::open(folder_of(path))?.sync_all() } else { Ok(()) }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_file_is_whole_at_any_size() {
        let folder = tempfile::tempdir().unwrap();
        let content: Vec<u8> = (0..3_u32 << 20).map(|at| (at % 251) as u8).collect();
        for len in [0, 1, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, (2 << 20) + 4096, 3_000_001] {
            let path = folder.path().join(len.to_string());
            write_new(&path, &content[..len], Caching::Bypass).unwrap();
            assert!(fs::read(path).unwrap() == content[..len], "{len}");
        }
    }
}
