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
    let outcome = file.write_all(content).and_then(|()| file.sync_data());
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
