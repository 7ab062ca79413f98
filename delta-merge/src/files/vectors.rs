//! Deletion vectors: the rows of a data file that no longer count.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use key_index::vector::{FRAME_BYTES, append, decode, decode_framed, size_of};
use lake_store::disk::Caching;
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::DataFile;
use crate::protocol::VectorDescriptor;
use crate::task::{STORAGE_CONCURRENCY, blocking, in_order};
use crate::{Error, Result, TableLocation};

const FILE_FORMAT_VERSION: u8 = 1;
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
            let start = u64::from(vector.offset.unwrap_or(1));
            wanted.entry(path).or_default().push((
                file.clone(),
                start..start + u64::from(vector.size_in_bytes) + FRAME_BYTES as u64,
            ));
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
            let deleted = decode_framed(&record).map_err(|cause| Error::damaged(&path, cause))?;
            file.deleted.get_or_init(|| Arc::new(deleted));
        }
        Ok(())
    })
    .await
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
        let size: usize = vectors.iter().map(|(_, deleted)| size_of(deleted) + FRAME_BYTES).sum();
        let (mut content, mut files) = (Vec::with_capacity(1 + size), Vec::new());
        content.push(FILE_FORMAT_VERSION);
        for (file, deleted) in vectors {
            let descriptor = append_described(&mut content, id, &deleted)
                .map_err(|cause| Error::Data(cause.into()))?;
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

fn append_described(
    content: &mut Vec<u8>,
    id: Uuid,
    deleted: &RoaringBitmap,
) -> std::io::Result<VectorDescriptor> {
    let to_u32 =
        |len: usize| i32::try_from(len).map(i32::cast_unsigned).map_err(std::io::Error::other);
    let offset = content.len();
    append(content, deleted)?;
    Ok(VectorDescriptor {
        storage_type: "u".into(),
        path_or_inline_dv: z85::encode(id.as_bytes()),
        offset: Some(to_u32(offset)?),
        size_in_bytes: to_u32(size_of(deleted))?,
        cardinality: deleted.len(),
    })
}
