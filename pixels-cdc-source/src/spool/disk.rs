//! Durable changes to local files. Everything here blocks.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Seek, SeekFrom, Write},
    path::Path,
};

use bytes::Bytes;
use lake_store::disk::{IfExists, create_folder_of, sync_entry, write_atomically};

/// Turns "not found" into `None`.
pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Opens a file for writing as it is, or creates it and its folders.
pub(super) fn open_or_create(path: &Path) -> io::Result<File> {
    create_folder_of(path)?;
    OpenOptions::new().write(true).create(true).truncate(false).open(path)
}

/// Leaves the old contents or the new, whatever happens.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_atomically(path, &path.with_extension("tmp"), [bytes], IfExists::Replace)
}

/// Makes `parts` all that follows the first `length` bytes of a file.
pub(super) fn write_after(path: &Path, length: u64, parts: &[Bytes]) -> io::Result<()> {
    // A file that has vanished must not come back with a hole for its start.
    let mut file = if length == 0 {
        open_or_create(path)?
    } else {
        OpenOptions::new().write(true).open(path)?
    };
    if file.metadata()?.len() > length {
        file.set_len(length)?;
    }
    file.seek(SeekFrom::Start(length))?;
    let written = parts.iter().try_for_each(|part| file.write_all(part));
    written.and_then(|()| file.sync_data()).inspect_err(|_| {
        // Gives the space back. Failing that, the next write or the next open cuts the tail.
        file.set_len(length).ok();
    })?;
    if length == 0 { sync_entry(path) } else { Ok(()) }
}

/// Lengthens a file with zeros that take up room. On a failure it is left as it was.
pub(super) fn fill_to(path: &Path, length: u64) -> io::Result<()> {
    let mut file = open_or_create(path)?;
    let before = file.seek(SeekFrom::End(0))?;
    let zeros = vec![0; length.saturating_sub(before) as usize];
    file.write_all(&zeros).inspect_err(|_| {
        file.set_len(before).ok();
    })
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    if_present(fs::remove_file(path))?;
    sync_entry(path)
}

/// The names and sizes of a folder's files.
pub(super) fn list(folder: &Path) -> io::Result<Vec<(String, u64)>> {
    let mut files = Vec::new();
    for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        // The spool's holder may delete a file while another process lists it.
        if let Some(metadata) = if_present(entry.metadata())? {
            files.push((entry.file_name().to_string_lossy().into_owned(), metadata.len()));
        }
    }
    Ok(files)
}
