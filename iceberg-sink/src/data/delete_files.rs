//! Deleted rows in files: as position deletes in format version 2, and as deletion vectors in version 3.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray,
};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type, Schema};
use key_index::vector;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::EnabledStatistics;
use roaring::RoaringBitmap;

use super::{Layout, LiveFile, NewFiles, Reader, Rows, partitions};
use crate::format::{
    Content, ContentFile, Partition, Positions, Statistics, with_id, write_vectors,
};
use crate::{Error, Result};

const PATH_ID: i32 = 2_147_483_546;
const POSITION_ID: i32 = 2_147_483_545;
const BATCH_ROWS: usize = 1 << 16;

/// A data file that has lost rows in a commit.
#[derive(Debug)]
pub(crate) struct Deletion {
    /// With all its deleted rows.
    pub(crate) file: LiveFile,
    pub(crate) new_rows: Arc<RoaringBitmap>,
}

/// A vector takes the place of all that deleted rows of its file before. Position deletes add to that.
pub(crate) fn write_deletes(layout: &Layout, deletions: &[Deletion]) -> Result<NewFiles> {
    let (mut new, mut partitions) = (NewFiles::default(), HashMap::<_, Positions>::new());
    if layout.format_version >= 3 && !deletions.is_empty() {
        return vector_file(layout, deletions);
    }
    for Deletion { file: LiveFile { file, .. }, new_rows } in deletions {
        partitions.entry(&file.partition).or_default().insert(file.path.clone(), new_rows.clone());
    }
    for (partition, positions) in partitions {
        new.push(position_file(layout, partition, positions)?);
    }
    Ok(new)
}

fn vector_file(layout: &Layout, deletions: &[Deletion]) -> Result<NewFiles> {
    let (content, ranges) = write_vectors(&Vec::from_iter(
        deletions.iter().map(|it| (&*it.file.file.path, &*it.file.deleted)),
    ))?;
    let path = format!("{}/{}-deletes.puffin", layout.data_folder, uuid::Uuid::new_v4());
    let entry = |(Deletion { file: LiveFile { file, deleted, .. }, .. }, range): (&_, _)| {
        let (partition, none) = (file.partition.clone(), Statistics::default());
        let plain = ContentFile::parquet(
            Content::PositionDeletes,
            &path,
            partition,
            deleted.len(),
            content.len(),
            &none,
        );
        plain
            .cache
            .positions
            .get_or_init(|| Positions::from([(file.path.clone(), deleted.clone())]));
        Arc::new(ContentFile {
            format: "PUFFIN".into(),
            referenced_file: Some(file.path.clone()),
            vector: Some(range),
            ..plain
        })
    };
    Ok(NewFiles {
        files: deletions.iter().zip(ranges).map(entry).collect(),
        uploads: vec![(path, content.into())],
    })
}

fn fields(path_type: DataType) -> [FieldRef; 2] {
    [
        with_id(Field::new("file_path", path_type, false), PATH_ID),
        with_id(Field::new("pos", DataType::Int64, false), POSITION_ID),
    ]
}

/// `positions` are of one or more data files of `partition`.
pub(crate) fn position_file(
    layout: &Layout,
    partition: &Partition,
    positions: Positions,
) -> Result<(ContentFile, Vec<u8>)> {
    let schema = Arc::new(Schema::new(
        fields(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())).to_vec(),
    ));
    let properties = (layout.parquet.clone().into_builder())
        .set_column_dictionary_enabled("pos".into(), false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_statistics_truncate_length(None);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let (mut writer, mut paths) = (
        ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?,
        Vec::from_iter(positions.keys()),
    );
    paths.sort();
    for path in &paths {
        let mut rows = positions[*path].iter().map(i64::from);
        while let batch = Vec::from_iter(rows.by_ref().take(BATCH_ROWS))
            && !batch.is_empty()
        {
            let paths = DictionaryArray::new(
                Int32Array::from_value(0, batch.len()),
                Arc::new(StringArray::from(vec![&***path])),
            );
            let columns: Vec<ArrayRef> = vec![Arc::new(paths), Arc::new(Int64Array::from(batch))];
            writer.write(&RecordBatch::try_new(schema.clone(), columns)?)?;
        }
    }
    // Readers tell by the bounds which data files it can be for.
    let bound =
        |path: Option<&&Arc<str>>| Vec::from_iter(path.map(|it| (PATH_ID, it.as_bytes().to_vec())));
    let statistics = Statistics {
        lower_bounds: bound(paths.first()),
        upper_bounds: bound(paths.last()),
        ..Statistics::default()
    };
    let (content, count) = (writer.into_inner()?, positions.values().map(|it| it.len()).sum());
    let path = partitions::new_path(layout, partition, "-deletes.parquet")?;
    let file = ContentFile::parquet(
        Content::PositionDeletes,
        &path,
        partition.clone(),
        count,
        content.len(),
        &statistics,
    );
    file.cache.positions.get_or_init(|| positions);
    Ok((file, content))
}

/// It decodes as it goes, so it belongs off the runtime.
pub(crate) async fn read_positions(
    layout: Arc<Layout>,
    file: Arc<ContentFile>,
) -> Result<Positions> {
    if let Some((range, data_file)) = file.vector.clone().zip(file.referenced_file.clone()) {
        let record = layout.storage.read_ranges(&file.path, &[range]).await?.concat();
        let rows = vector::decode_framed(&record)
            .map_err(|cause| Error::data(format!("{}: {cause}", file.path)))?;
        return Ok(Positions::from([(data_file, Arc::new(rows))]));
    }
    let (reader, mut all) =
        (Reader::new(layout, fields(DataType::Utf8)), HashMap::<Arc<str>, RoaringBitmap>::new());
    let mut batches = reader.open(&LiveFile::new(file), Rows::All).await?;
    while let Some(batch) = batches.next().await? {
        let positions = batch.column(1).as_primitive::<Int64Type>().values();
        let rows =
            Vec::from_iter(batch.column(0).as_string::<i32>().iter().flatten().zip(positions));
        for run in rows.chunk_by(|a, b| a.0 == b.0) {
            // No file that can be read has a row past 2^32.
            all.entry(run[0].0.into())
                .or_default()
                .extend(run.iter().filter_map(|it| u32::try_from(*it.1).ok()));
        }
    }
    Ok(all.into_iter().map(|(path, rows)| (path, Arc::new(rows))).collect())
}
