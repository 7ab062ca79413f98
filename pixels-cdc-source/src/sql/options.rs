//! The `OPTIONS` of a table.

use std::{collections::HashMap, num::NonZeroU32, str::FromStr, time::Duration};

use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use pixels_metadata::DEFAULT_BUCKET_COUNT;

use crate::{ColumnForm, OnBadRecord, SpoolLocation};

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub(super) end_when_idle: bool,
    pub(super) idle_time: Duration,
    pub(super) metadata_host: Option<String>,
    pub(super) metadata_port: u16,
    pub(super) bucket_count: NonZeroU32,
    pub(super) on_bad_record: OnBadRecord,
    pub(super) spool: Option<SpoolLocation>,
    pub(super) column_forms: Vec<(String, ColumnForm)>,
}

impl Options {
    pub(super) fn parse(given: &HashMap<String, String>) -> Result<Self> {
        let mut options = Self {
            end_when_idle: false,
            idle_time: Duration::from_secs(1),
            metadata_host: None,
            metadata_port: 18888,
            bucket_count: DEFAULT_BUCKET_COUNT,
            on_bad_record: OnBadRecord::Fail,
            spool: None,
            column_forms: Vec::new(),
        };
        for (name, value) in given {
            // DataFusion adds the prefix.
            let name = name.trim_start_matches("format.");
            match name.replace('-', "_").as_str() {
                "end_when_idle" => options.end_when_idle = parse(name, value, "true or false")?,
                "idle_ms" => {
                    options.idle_time =
                        Duration::from_millis(parse(name, value, "a number of milliseconds")?)
                }
                "metadata_host" => options.metadata_host = Some(value.clone()),
                "metadata_port" => options.metadata_port = parse(name, value, "a port")?,
                "bucket_count" => {
                    options.bucket_count =
                        parse::<std::num::NonZeroU16>(name, value, "a number from 1 to 65535")?
                            .into()
                }
                "on_bad_record" => {
                    options.on_bad_record = match value.trim().to_lowercase().as_str() {
                        "fail" => OnBadRecord::Fail,
                        "dead-letter" => OnBadRecord::DeadLetter,
                        _ => return Err(invalid(name, value, "fail or dead-letter")),
                    }
                }
                "column_forms" => {
                    let expected = "pairs such as `seen=millis,photo=base64`";
                    for pair in value.split(',') {
                        let (column, form) =
                            pair.rsplit_once('=').ok_or_else(|| invalid(name, pair, expected))?;
                        options
                            .column_forms
                            .push((column.trim().to_owned(), parse(name, form, expected)?));
                    }
                }
                "checkpoint_location" if value.contains("://") => {
                    return plan_err!("the option `{name}` takes a local folder");
                }
                "checkpoint_location" => options.spool = Some(SpoolLocation::local(value)),
                _ => {
                    return plan_err!(
                        "PIXELS has no option `{name}`; it has end_when_idle, idle_ms, metadata_host, \
                         metadata_port, bucket_count, column_forms, on_bad_record and \
                         checkpoint_location"
                    );
                }
            }
        }
        Ok(options)
    }
}

fn parse<T: FromStr>(name: &str, value: &str, expected: &str) -> Result<T> {
    value.trim().to_lowercase().parse().map_err(|_| invalid(name, value, expected))
}

fn invalid(name: &str, value: &str, expected: &str) -> DataFusionError {
    plan_datafusion_err!("invalid value `{value}` for the option `{name}`; give {expected}")
}
