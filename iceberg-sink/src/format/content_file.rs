//! A data file or a delete file, as manifests describe it.

use std::ops::Range;
use std::sync::Arc;

use super::avro::Encoder;
use super::{FileCache, Scalar};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Data = 0,
    PositionDeletes = 1,
    EqualityDeletes = 2,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Partition {
    pub(crate) spec_id: i32,
    pub(crate) values: Vec<Scalar>,
}

#[derive(Debug)]
pub(crate) struct ContentFile {
    pub(crate) content: Content,
    pub(crate) path: Arc<str>,
    /// Such as `PARQUET`.
    pub(crate) format: String,
    pub(crate) partition: Partition,
    pub(crate) record_count: u64,
    pub(crate) size: u64,
    /// The fields from `column_sizes` to `sort_order_id`, in Avro. They are only ever passed on.
    pub(crate) details: Vec<u8>,
    /// The one data file that a delete file is for.
    pub(crate) referenced_file: Option<Arc<str>>,
    /// Where a deletion vector is in its Puffin file.
    pub(crate) vector: Option<Range<u64>>,
    pub(crate) cache: Arc<FileCache>,
}

/// The path, and where the vector starts, since one Puffin file has many.
pub(crate) type FileId = (Arc<str>, Option<u64>);

impl ContentFile {
    pub(crate) fn parquet(
        content: Content,
        path: &str,
        partition: Partition,
        record_count: u64,
        size: usize,
        statistics: &Statistics,
    ) -> Self {
        Self {
            content,
            path: path.into(),
            format: "PARQUET".to_owned(),
            partition,
            record_count,
            size: size as u64,
            details: statistics.details(),
            referenced_file: None,
            vector: None,
            cache: Arc::default(),
        }
    }

    pub(crate) fn id(&self) -> FileId {
        (self.path.clone(), self.vector.as_ref().map(|it| it.start))
    }

    pub(crate) fn is_parquet(&self) -> bool {
        self.format.eq_ignore_ascii_case("parquet")
    }

    /// The bytes that are its own.
    pub(crate) fn content_size(&self) -> u64 {
        self.vector.as_ref().map_or(self.size, |it| it.end - it.start)
    }
}

/// What a manifest tells of a new file's columns, by their ids.
#[derive(Debug, Default)]
pub(crate) struct Statistics {
    pub(crate) sizes: Vec<(i32, i64)>,
    pub(crate) value_counts: Vec<(i32, i64)>,
    pub(crate) null_counts: Vec<(i32, i64)>,
    pub(crate) nan_counts: Vec<(i32, i64)>,
    pub(crate) lower_bounds: Vec<(i32, Vec<u8>)>,
    pub(crate) upper_bounds: Vec<(i32, Vec<u8>)>,
    pub(crate) split_offsets: Vec<i64>,
}

impl Statistics {
    fn details(&self) -> Vec<u8> {
        fn map<T>(out: &mut Encoder, entries: &[(i32, T)], write: impl Fn(&mut Encoder, &T)) {
            let entry = |out: &mut Encoder, (id, value): &(i32, T)| {
                out.long((*id).into());
                write(out, value);
            };
            out.optional(Some(entries).filter(|it| !it.is_empty()), |out, it| {
                out.array(it.iter(), entry)
            });
        }
        let mut out = Encoder::default();
        for counts in [&self.sizes, &self.value_counts, &self.null_counts, &self.nan_counts] {
            map(&mut out, counts, |out, count| out.long(*count));
        }
        for bounds in [&self.lower_bounds, &self.upper_bounds] {
            map(&mut out, bounds, |out, bound| out.bytes(bound));
        }
        let (no_key, offsets, no_equality_ids, no_order) =
            (None, Some(&self.split_offsets), None, None);
        out.optional(no_key, Encoder::long);
        out.optional(offsets.filter(|it| !it.is_empty()), |out, it| {
            out.array(it.iter().copied(), Encoder::long)
        });
        out.optional(no_equality_ids, Encoder::long);
        out.optional(no_order, Encoder::long);
        out.0
    }
}
