//! A metastore's `Table`, in the form in which Spark and Trino store a Delta table.

use crate::columns::Column;
use crate::thrift::{Fields, Value};

/// Otherwise the metastore lists the folder, and counts files that the log no longer has.
pub(crate) const NO_STATISTICS: (&str, &str) = ("DO_NOT_UPDATE_STATS", "true");
const PROVIDER: &str = "spark.sql.sources.provider";
const PATH: &str = "path";

// Fields of `Table`.
const STORAGE: i16 = 7;
const PARAMETERS: i16 = 9;
// Fields of `StorageDescriptor`.
const COLUMNS: i16 = 1;
const LOCATION: i16 = 2;
const SERDE: i16 = 7;
// Fields of `SerDeInfo`.
const SERDE_PARAMETERS: i16 = 3;
// Fields of `FieldSchema`.
const NAME: i16 = 1;
const TYPE: i16 = 2;
const COMMENT: i16 = 3;

#[derive(Debug, Clone)]
pub(crate) struct Table(pub(crate) Value);

impl Table {
    /// It claims to be of sequence files, so that an engine that knows no Delta fails on it. As
    /// Parquet, such an engine would read the deleted rows too.
    pub(crate) fn new(database: &str, name: &str, location: &str, columns: &[Column]) -> Self {
        let serde = Value::of([
            (2, "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into()),
            (SERDE_PARAMETERS, Value::properties(&[(PATH, location)])),
        ]);
        let storage = Value::of([
            (LOCATION, location.into()),
            (3, "org.apache.hadoop.mapred.SequenceFileInputFormat".into()),
            (4, "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat".into()),
            (5, false.into()),
            (6, (-1).into()),
            (SERDE, serde),
            (8, Value::no_strings()),
            (9, Value::structs([])),
            (10, Value::properties(&[])),
        ]);
        let parameters = [("EXTERNAL", "TRUE"), (PROVIDER, "delta"), NO_STATISTICS];
        let table = Value::of([
            (1, name.into()),
            (2, database.into()),
            (3, "pixels-delta".into()),
            (STORAGE, storage),
            (8, Value::structs([])),
            (PARAMETERS, Value::properties(&parameters)),
            (12, "EXTERNAL_TABLE".into()),
        ]);
        Self(table).with_columns(columns)
    }

    /// The metastore then puts in a folder of its own. Spark and Trino go by the serde's parameter.
    pub(crate) fn without_location(mut self) -> Self {
        self.storage_mut().map(|storage| storage.remove(&LOCATION));
        self
    }

    pub(crate) fn is_delta(&self) -> bool {
        let provider = self.0.field(PARAMETERS).and_then(|it| it.property(PROVIDER));
        provider.is_some_and(|it| it.eq_ignore_ascii_case("delta"))
    }

    /// Spark has the folder among the serde's parameters, and only a placeholder as the location.
    pub(crate) fn location(&self) -> Option<&str> {
        let storage = self.0.field(STORAGE)?;
        let path = storage.field(SERDE).and_then(|it| it.field(SERDE_PARAMETERS)?.property(PATH));
        path.or_else(|| storage.field(LOCATION)?.text())
    }

    pub(crate) fn columns(&self) -> Vec<Column> {
        let text = |column: &Value, id| {
            column.field(id).and_then(Value::text).unwrap_or_default().to_lowercase()
        };
        let column = |it| Column { name: text(it, NAME), hive_type: text(it, TYPE) };
        self.stored_columns().iter().map(column).collect()
    }

    /// A column that stays keeps its comment.
    pub(crate) fn with_columns(&self, columns: &[Column]) -> Self {
        let stored = |Column { name, hive_type }: &Column| {
            let mut fields =
                Fields::from([(NAME, name.as_str().into()), (TYPE, hive_type.as_str().into())]);
            let earlier =
                self.stored_columns().iter().find(|it| it.field(NAME) == fields.get(&NAME));
            fields.extend(earlier.and_then(|it| Some((COMMENT, it.field(COMMENT)?.clone()))));
            Value::Struct(fields)
        };
        let mut table = self.clone();
        if let Some(storage) = table.storage_mut() {
            storage.insert(COLUMNS, Value::structs(columns.iter().map(stored)));
        }
        table
    }

    fn storage_mut(&mut self) -> Option<&mut Fields> {
        self.0.fields_mut()?.get_mut(&STORAGE)?.fields_mut()
    }

    fn stored_columns(&self) -> &[Value] {
        self.0.field(STORAGE).and_then(|it| it.field(COLUMNS)).map_or(&[], Value::items)
    }
}
