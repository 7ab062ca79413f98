//! Spark's two calendars.
//!
//! Spark 2 counted days in the Julian calendar before 1582, and time by other zone offsets before
//! 1900. Later versions still can. A file's footer says which way it was written.

use arrow::array::{Array, AsArray, make_array};
use arrow::compute::{cast, min};
use arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{FileMetaData, KeyValue};

const SPARK_VERSION: &str = "org.apache.spark.version";
const SPARK_SCHEMA: &str = "org.apache.spark.sql.parquet.row.metadata";
const LEGACY_DATES: &str = "org.apache.spark.legacyDateTime";
const LEGACY_INT96: &str = "org.apache.spark.legacyINT96";

/// 1582-10-15, from which both calendars agree on dates.
const FIRST_COMMON_DAY: i32 = -141_427;
/// 1900-01-01, from which they agree on timestamps.
const FIRST_COMMON_MICROS: i64 = -2_208_988_800_000_000;

/// The footer entry that says a file is in today's calendar. Without it Spark refuses early dates.
pub fn proleptic_marker() -> KeyValue {
    KeyValue::new(SPARK_VERSION.to_owned(), "3.1.0".to_owned())
}

/// Which values of a Parquet file are in the old calendar.
#[derive(Debug, Clone, Copy)]
pub struct LegacyCalendar {
    of_dates: bool,
    of_timestamps: bool,
}

impl LegacyCalendar {
    /// `None` if none is.
    pub fn of(file: &FileMetaData) -> Option<Self> {
        let find = |key: &str| file.key_value_metadata()?.iter().find(|pair| pair.key == key);
        // Spark compares versions as text too.
        let version = match find(SPARK_VERSION) {
            Some(version) => version.value.as_deref()?,
            // Before 2.4.6 it named no version.
            None => find(SPARK_SCHEMA).map(|_| "2")?,
        };
        let of_dates = version < "3.0.0" || find(LEGACY_DATES).is_some();
        let of_timestamps = match has_int96(file) {
            true => version < "3.1.0" || find(LEGACY_INT96).is_some(),
            false => of_dates,
        };
        (of_dates || of_timestamps).then_some(Self { of_dates, of_timestamps })
    }

    /// Whether `column` holds a value that the calendars differ on.
    pub fn shifts(self, column: &dyn Array) -> bool {
        match column.data_type() {
            DataType::Date32 if self.of_dates => {
                min(column.as_primitive::<Date32Type>()).is_some_and(|day| day < FIRST_COMMON_DAY)
            }
            DataType::Timestamp(_, zone @ Some(_)) if self.of_timestamps => {
                let in_micros =
                    cast(column, &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()));
                let earliest = in_micros
                    .ok()
                    .and_then(|it| min(it.as_primitive::<TimestampMicrosecondType>()));
                earliest.is_some_and(|micros| micros < FIRST_COMMON_MICROS)
            }
            nested if nested.is_nested() => {
                column.to_data().child_data().iter().any(|it| self.shifts(&make_array(it.clone())))
            }
            _ => false,
        }
    }
}

/// Whether the file has timestamps in the INT96 type, which Spark writes by default.
pub fn has_int96(file: &FileMetaData) -> bool {
    file.schema_descr().columns().iter().any(|leaf| leaf.physical_type() == PhysicalType::INT96)
}
