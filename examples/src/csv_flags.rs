//! The flags for text files.

use anyhow::anyhow;
use file_source::{CsvOption, CsvOptions};
use pixels_metadata::FRESHNESS_COLUMN;

use crate::process::UsageError;

/// What only the user can know about a CSV file.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Text files")]
pub struct CsvFlags {
    /// The character between fields, or `tab` [default: whichever fits]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// A strftime pattern such as `%d/%m/%Y %H:%M`, or `epoch-millis`; repeatable
    #[arg(long, value_name = "FORMAT")]
    timestamp_format: Vec<String>,
    /// The zone of timestamps that name none, such as `Asia/Shanghai` [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<String>,
    /// `.` or `,`, for numbers such as `1,234` that could be read either way
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<String>,
    /// The encoding of files without a byte-order mark [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

impl CsvFlags {
    /// The reader's options.
    pub fn options(&self) -> Result<CsvOptions, UsageError> {
        let build = || {
            let options = CsvOptions::new().with_optional_last_column(FRESHNESS_COLUMN);
            let options = self.delimiter.iter().try_fold(options, |o, v| o.with_delimiter(v))?;
            let options = self.time_zone.iter().try_fold(options, |o, v| o.with_time_zone(v))?;
            let options = self.encoding.iter().try_fold(options, |o, v| o.with_encoding(v))?;
            let options =
                self.decimal_mark.iter().try_fold(options, |o, v| o.with_decimal_mark(v))?;
            self.timestamp_format.iter().try_fold(options, |o, v| o.with_timestamp_format(v))
        };
        build().map_err(|error| UsageError(name_flag(error).to_string()))
    }
}

/// Adds to a CSV error the flag that may resolve it.
pub fn name_flag(error: file_source::Error) -> anyhow::Error {
    match flag_for(&error) {
        Some(flag) => anyhow!("{error} (see {flag})"),
        None => error.into(),
    }
}

pub fn flag_for(error: &file_source::Error) -> Option<&'static str> {
    Some(match error.hint()? {
        CsvOption::Delimiter => "--delimiter",
        CsvOption::TimestampFormat => "--timestamp-format",
        CsvOption::TimeZone => "--time-zone",
        CsvOption::DecimalMark => "--decimal-mark",
        CsvOption::Encoding => "--encoding",
        _ => return None,
    })
}
