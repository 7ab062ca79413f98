//! What is kept in memory of a file's content.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::datatypes::DataType;
use key_index::FileIndex;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use roaring::RoaringBitmap;

use super::RowIds;

/// The rows that a delete file deletes, by the path of their data file.
pub(crate) type Positions = HashMap<Arc<str>, Arc<RoaringBitmap>>;
/// The id and the type of each key column. An index serves only the form that it was built for.
pub(crate) type KeyForm = Vec<(i32, DataType)>;

/// What is kept of a file's content for as long as the table has the file.
#[derive(Debug, Default)]
pub(crate) struct FileCache {
    pub(crate) footer: OnceLock<ArrowReaderMetadata>,
    pub(crate) positions: OnceLock<Positions>,
    index: Mutex<Option<(KeyForm, Arc<FileIndex>)>>,
    row_ids: Mutex<Option<Arc<RowIds>>>,
}

impl FileCache {
    pub(crate) fn index(&self, form: &KeyForm) -> Option<Arc<FileIndex>> {
        let index = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        index.as_ref().filter(|it| it.0 == *form).map(|it| it.1.clone())
    }

    pub(crate) fn set_index(&self, form: &KeyForm, index: FileIndex) {
        *self.index.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((form.clone(), Arc::new(index)));
    }

    pub(crate) fn row_ids(&self) -> Option<Arc<RowIds>> {
        self.row_ids.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn set_row_ids(&self, ids: RowIds) -> Arc<RowIds> {
        self.row_ids.lock().unwrap_or_else(PoisonError::into_inner).insert(Arc::new(ids)).clone()
    }
}
