//! Deletion vectors: the rows of a data file that no longer count.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use lake_store::disk::Caching;
use roaring::{RoaringBitmap, RoaringTreemap};
use uuid::Uuid;

use super::DataFile;
use crate::protocol::VectorDescriptor;
use crate::task::{STORAGE_CONCURRENCY, blocking, in_order};
use crate::{Error, Result, TableLocation};

const FILE_FORMAT_VERSION: u8 = 1;
const PORTABLE_MAGIC: u32 = 1_681_511_377;
const ENCODED_UUID_LEN: usize = 20;

/// The deleted rows of each of `files`. A vector file is fetched once however many it serves.
pub(crate) async fn load_vectors(
    location: &TableLocation,
    files: &[Arc<DataFile>],
) -> Result<Vec<Arc<RoaringBitmap>>> {
    let mut wanted = BTreeMap::<String, Vec<(Arc<DataFile>, Range<u64>)>>::new();
    for file in files.iter().filter(|file| file.deleted.get().is_none()) {
        let Some(vector) = &file.add.deletion_vector else { continue };
        if let Some(path) = vector_path(vector)? {
            // The size before the bitmap and the checksum after it take four bytes each.
            let start = u64::from(vector.offset.unwrap_or(1));
            wanted
                .entry(path)
                .or_default()
                .push((file.clone(), start..start + u64::from(vector.size_in_bytes) + 8));
        } else {
            let bitmap = z85::decode(&vector.path_or_inline_dv).map_err(|cause| cause.to_string());
            let deleted = bitmap
                .and_then(|bitmap| decode(&bitmap))
                .map_err(|cause| Error::damaged(&file.add.path, cause))?;
            file.deleted.get_or_init(|| Arc::new(deleted));
        }
    }
    in_order(
        STORAGE_CONCURRENCY,
        wanted.into_iter().map(|(path, users)| fetch(location, path, users)),
    )
    .await?;
    Ok(files.iter().map(|file| file.deleted.get_or_init(Arc::default).clone()).collect())
}

async fn fetch(
    location: &TableLocation,
    path: String,
    users: Vec<(Arc<DataFile>, Range<u64>)>,
) -> Result<()> {
    let ranges: Vec<_> = users.iter().map(|(_, range)| range.clone()).collect();
    let records = location.store().get_ranges(&location.resolve(&path)?, &ranges).await?;
    blocking(move || {
        for ((file, _), record) in users.iter().zip(records) {
            let deleted = checked_bitmap(&record)
                .and_then(decode)
                .map_err(|cause| Error::damaged(&path, cause))?;
            file.deleted.get_or_init(|| Arc::new(deleted));
        }
        Ok(())
    })
    .await
}

fn checked_bitmap(record: &[u8]) -> Result<&[u8], String> {
    let parts = record.split_first_chunk::<4>().and_then(|(_, rest)| rest.split_last_chunk::<4>());
    match parts {
        Some((bitmap, checksum)) if crc32fast::hash(bitmap) == u32::from_be_bytes(*checksum) => {
            Ok(bitmap)
        }
        _ => Err("a deletion vector does not match its checksum".into()),
    }
}

fn decode(bitmap: &[u8]) -> Result<RoaringBitmap, String> {
    let portable = bitmap
        .strip_prefix(&PORTABLE_MAGIC.to_le_bytes())
        .ok_or("a deletion vector is in an unknown format")?;
    let rows = RoaringTreemap::deserialize_from(portable).map_err(|cause| cause.to_string())?;
    if rows.max().is_some_and(|row| row > u32::MAX.into()) {
        return Err("a deletion vector names a row past 2^32".into());
    }
    Ok(rows.bitmaps().next().map(|(_, low)| low.clone()).unwrap_or_default())
}

/// The file that holds `vector`, spelt as a data file's path would be. `None` if it is inline.
pub(crate) fn vector_path(vector: &VectorDescriptor) -> Result<Option<String>> {
    let text = &vector.path_or_inline_dv;
    let malformed = || Error::damaged(text, "it does not name a deletion vector");
    match vector.storage_type.as_str() {
        "i" => Ok(None),
        "p" => Ok(Some(text.clone())),
        "u" => {
            let (folder, id) = text
                .split_at_checked(text.len().saturating_sub(ENCODED_UUID_LEN))
                .ok_or_else(malformed)?;
            let id = z85::decode(id)
                .ok()
                .and_then(|id| Uuid::from_slice(&id).ok())
                .ok_or_else(malformed)?;
            Ok(Some(if folder.is_empty() {
                file_name(id)
            } else {
                format!("{folder}/{}", file_name(id))
            }))
        }
        _ => Err(malformed()),
    }
}

fn file_name(id: Uuid) -> String {
    format!("deletion_vector_{id}.bin")
}

/// Data files with new vectors, and the bytes that storing those took.
#[derive(Debug, Default)]
pub(crate) struct WrittenVectors {
    pub(crate) files: Vec<Arc<DataFile>>,
    pub(crate) bytes: u64,
}

/// Stores, all in one file, a vector for each data file that adds the given ascending rows to
/// those it had. A file with no row left is left out of the result: it is only to be removed.
pub(crate) async fn write_vectors(
    location: &TableLocation,
    deletions: Vec<(Arc<DataFile>, Vec<u32>)>,
) -> Result<WrittenVectors> {
    if deletions.is_empty() {
        return Ok(WrittenVectors::default());
    }
    let files: Vec<_> = deletions.iter().map(|(file, _)| file.clone()).collect();
    let earlier = load_vectors(location, &files).await?;
    let id = Uuid::new_v4();
    let (files, content) = blocking(move || {
        let unions = deletions.into_iter().zip(earlier).map(|((file, rows), earlier)| {
            let rows =
                RoaringBitmap::from_sorted_iter(rows).map_err(|it| Error::Data(it.into()))?;
            Ok((file, earlier.as_ref() | &rows))
        });
        let mut vectors = unions.collect::<Result<Vec<_>>>()?;
        vectors.retain(|(file, deleted)| Some(deleted.len()) != file.row_count());
        let size: usize = vectors.iter().map(|(_, deleted)| record_size(deleted) + 8).sum();
        let (mut content, mut files) = (Vec::with_capacity(1 + size), Vec::new());
        content.push(FILE_FORMAT_VERSION);
        for (file, deleted) in vectors {
            let descriptor =
                append(&mut content, id, &deleted).map_err(|cause| Error::Data(cause.into()))?;
            files.push(Arc::new(file.with_vector(descriptor, deleted)));
        }
        Ok((files, content))
    })
    .await?;
    if files.is_empty() {
        return Ok(WrittenVectors::default());
    }
    let bytes = content.len() as u64;
    location.put_new(vec![(file_name(id).into(), content.into())], Caching::Release).await?;
    Ok(WrittenVectors { files, bytes })
}

/// The magic number and the bitmap, without the size before them and the checksum after.
fn record_size(deleted: &RoaringBitmap) -> usize {
    4 + 8 + 4 + deleted.serialized_size()
}

fn append(
    content: &mut Vec<u8>,
    id: Uuid,
    deleted: &RoaringBitmap,
) -> std::io::Result<VectorDescriptor> {
    let to_u32 =
        |len: usize| i32::try_from(len).map(i32::cast_unsigned).map_err(std::io::Error::other);
    let offset = content.len();
    let size = record_size(deleted);
    content.extend(to_u32(size)?.to_be_bytes());
    content.extend(PORTABLE_MAGIC.to_le_bytes());
    // A 64-bit bitmap that is one 32-bit bitmap, under the high bits zero.
    content.extend(1_u64.to_le_bytes());
    content.extend(0_u32.to_le_bytes());
    let start = content.len();
    content.resize(offset + 4 + size, 0);
    deleted.serialize_into(&mut content[start..])?;
    content.extend(crc32fast::hash(&content[offset + 4..]).to_be_bytes());
    Ok(VectorDescriptor {
        storage_type: "u".into(),
        path_or_inline_dv: z85::encode(id.as_bytes()),
        offset: Some(to_u32(offset)?),
        size_in_bytes: to_u32(size)?,
        cardinality: deleted.len(),
    })
}
