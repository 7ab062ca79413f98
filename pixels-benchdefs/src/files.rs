//! Finding a table's files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{Error, Result};

pub(crate) fn find(table: &str, file_name: &str, root: &Path) -> Result<Vec<PathBuf>> {
    let not_found = || Error::FilesNotFound {
        table: table.to_owned(),
        file_name: file_name.to_owned(),
        root: root.to_owned(),
    };
    // A definition's file name may include folders.
    let expected = root.join(file_name);
    let name = lowercase_name(&expected);
    let plain = name.strip_suffix(".gz").unwrap_or(&name);
    let stem = plain.rsplit_once('.').map_or(plain, |(stem, _)| stem);

    let entries = list(expected.parent().unwrap_or(root))?;
    let named = |names: [&str; 2]| -> Vec<&PathBuf> {
        entries.iter().filter(|path| names.contains(&lowercase_name(path).as_str())).collect()
    };
    let mut candidates = named([plain, &format!("{plain}.gz")]);
    if candidates.iter().any(|path| path.file_name() == expected.file_name()) {
        candidates = vec![&expected];
    } else if candidates.is_empty() {
        candidates = named([stem, &table.to_lowercase()]);
        candidates.retain(|path| path.is_dir());
    }

    match candidates[..] {
        [] => Err(not_found()),
        [folder] if folder.is_dir() => {
            Some(parts(folder)?).filter(|parts| !parts.is_empty()).ok_or_else(not_found)
        }
        [file] => Ok(vec![file.clone()]),
        [first, second, ..] => Err(Error::AmbiguousFiles {
            table: table.to_owned(),
            first: first.clone(),
            second: second.clone(),
        }),
    }
}

/// The data files of a folder and of the folders in it.
fn parts(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in list(folder)? {
        let name = lowercase_name(&path);
        if name.starts_with(['.', '_']) || name.ends_with(".crc") {
            continue;
        }
        if path.is_dir() {
            found.extend(parts(&path)?);
        } else {
            found.push(path);
        }
    }
    Ok(found)
}

fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let mut paths: Vec<PathBuf> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(Error::io(folder))?;
    paths.sort_by_cached_key(|path| (natural_key(&lowercase_name(path)), path.clone()));
    Ok(paths)
}

/// Pads numbers, so that `part-2` sorts before `part-10`.
fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.resize(key.len() + 20_usize.saturating_sub(run.len()), b'0');
        }
        key.extend_from_slice(run);
    }
    key
}

fn lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}
