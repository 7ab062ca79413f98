//! Sets of table definitions.

use std::{fs, path::Path, sync::Arc};

use async_trait::async_trait;
use pixels_metadata::{Catalog, TableDefinition};

use crate::{BenchmarkTable, Error, Result, properties};

const HYBENCH: &str = include_str!("../definitions/hybench.properties");
const CHBENCHMARK: &str = include_str!("../definitions/chbenchmark.properties");

/// The tables of a benchmark.
///
/// As a [`Catalog`] it answers for any database name, and matches table names regardless of
/// letter case.
#[derive(Clone, Debug)]
pub struct Benchmark {
    name: String,
    tables: Vec<BenchmarkTable>,
}

impl Benchmark {
    /// The names of the built-in benchmarks.
    pub const BUILT_IN: &[&str] = &["hybench", "chbenchmark"];

    /// Loads a built-in benchmark by its name, in any letter case, or else a definitions file.
    pub fn load(name_or_path: &str) -> Result<Self> {
        match name_or_path.trim().to_ascii_lowercase().as_str() {
            "hybench" => Self::from_properties("hybench", HYBENCH),
            "chbenchmark" | "ch-benchmark" => Self::from_properties("chbenchmark", CHBENCHMARK),
            _ if Path::new(name_or_path).is_file() => Self::from_file(name_or_path),
            _ => Err(Error::UnknownBenchmark { name: name_or_path.to_owned() }),
        }
    }

    /// Reads a definitions file. The benchmark is named after it, without the extension.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = fs::read(path).map_err(Error::io(path))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let tables = properties::parse(&name, &path.display().to_string(), &bytes)?;
        Ok(Self { name, tables })
    }

    /// Parses the text of a definitions file.
    ///
    /// ```
    /// let benchmark = pixels_benchdefs::Benchmark::from_properties(
    ///     "shop",
    ///     "tables=item
    ///      table.item.file=items.csv
    ///      table.item.delimiter=;
    ///      table.item.primary-keys=id
    ///      table.item.schema=id:long,price:decimal(10,2)",
    /// )?;
    /// assert_eq!(benchmark.find_table("item")?.definition().columns().len(), 2);
    /// # Ok::<(), pixels_benchdefs::Error>(())
    /// ```
    pub fn from_properties(name: &str, text: &str) -> Result<Self> {
        Ok(Self { name: name.to_owned(), tables: properties::parse(name, name, text.as_bytes())? })
    }

    /// The benchmark's name, which is also the database of its tables' definitions.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The tables, in the order of the `tables` key.
    pub fn tables(&self) -> &[BenchmarkTable] {
        &self.tables
    }

    /// The table with this name, in any letter case.
    pub fn find_table(&self, name: &str) -> Result<&BenchmarkTable> {
        let wanted = name.trim().to_lowercase();
        self.tables.iter().find(|table| table.name().to_lowercase() == wanted).ok_or_else(|| {
            Error::UnknownTable {
                benchmark: self.name.clone(),
                table: name.to_owned(),
                known: self.names(),
            }
        })
    }

    fn names(&self) -> Vec<String> {
        self.tables.iter().map(|table| table.name().to_owned()).collect()
    }
}

#[async_trait]
impl Catalog for Benchmark {
    async fn table(
        &self,
        database: &str,
        table: &str,
    ) -> pixels_metadata::Result<Arc<TableDefinition>> {
        let found = self.find_table(table).map_err(|_| pixels_metadata::Error::TableNotFound {
            database: database.to_owned(),
            table: table.to_owned(),
        })?;
        // Callers poll by the definition's names, so it must carry the ones they asked for.
        let (columns, key) = (found.definition.columns().to_vec(), found.definition.primary_key());
        TableDefinition::new(database, table, columns, key).map(Arc::new)
    }

    async fn table_names(&self, _database: &str) -> pixels_metadata::Result<Vec<String>> {
        Ok(self.names())
    }
}
