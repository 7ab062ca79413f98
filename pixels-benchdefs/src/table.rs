//! One table of a benchmark.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use file_source::CsvTable;
use pixels_metadata::TableDefinition;

use crate::shape::Shape;
use crate::{Result, files};

/// A table's definition, with the name and form of its file.
#[derive(Clone, Debug)]
pub struct BenchmarkTable {
    pub(crate) definition: Arc<TableDefinition>,
    pub(crate) file_name: String,
    pub(crate) delimiter: u8,
    pub(crate) size: Size,
    /// What the generators put in each column.
    pub(crate) shapes: Vec<Shape>,
}

/// How many rows a table has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Size {
    PerScale(u64),
    Fixed(u64),
}

impl BenchmarkTable {
    /// Wraps any definition, for the reader or the generators. Its file is `<name>.csv`, with
    /// commas, and it has 100,000 rows at scale 1.
    pub fn new(definition: impl Into<Arc<TableDefinition>>) -> Self {
        let definition = definition.into();
        Self {
            file_name: format!("{}.csv", definition.name()),
            delimiter: b',',
            size: Size::PerScale(100_000),
            shapes: vec![Shape::Any; definition.columns().len()],
            definition,
        }
    }

    /// The table's name.
    pub fn name(&self) -> &str {
        self.definition.name()
    }

    /// The columns and the primary key.
    pub fn definition(&self) -> &Arc<TableDefinition> {
        &self.definition
    }

    /// The name of the table's file, such as `savingAccount.csv`.
    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    /// The character between the fields of that file.
    pub fn delimiter(&self) -> u8 {
        self.delimiter
    }

    /// The files under `root` that hold the table's rows, in reading order.
    ///
    /// It looks for [`file_name`](Self::file_name) in any letter case, with or without `.gz`, and
    /// then for a folder named like that file without its extension, or like the table. A folder's
    /// parts are ordered by name, with numbers by value. Names that start with `.` or `_` or end
    /// in `.crc` are left out.
    pub fn find_files(&self, root: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        files::find(self.name(), &self.file_name, root.as_ref())
    }

    /// Whether [`find_files`](Self::find_files) could choose the entry of a folder that has this name,
    /// so that only those need to be fetched from a store.
    pub fn may_be_in(&self, entry_name: &str) -> bool {
        let [entry, file] =
            [entry_name, &self.file_name].map(|it| it.split('.').next().unwrap_or_default());
        entry.eq_ignore_ascii_case(file) || entry.eq_ignore_ascii_case(self.name())
    }

    /// The table as [`file_source::CsvReader`] takes it.
    pub fn csv_table(&self) -> CsvTable {
        let (schema, key) = (self.definition.schema(), self.definition.key_positions().to_vec());
        CsvTable { schema, key, delimiter: self.delimiter }
    }
}
