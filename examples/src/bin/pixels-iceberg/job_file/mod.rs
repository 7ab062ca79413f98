//! The job file.

mod syntax;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use iceberg_sink::OutputMode;
use pixels_cdc_source::Trigger;
use pixels_examples::interval::parse_interval;
use pixels_examples::settings::{choice, names};

use syntax::Entries;

const TYPE: &str = "actor.type";
const TABLE: &str = "actor.properties.table";
const VIEW: &str = "actor.properties.view";
const OUTPUT_MODE: &str = "actor.properties.outputMode";
const TRIGGER_MODE: &str = "actor.properties.trigger.mode";
const TRIGGER_INTERVAL: &str = "actor.properties.trigger.interval";
const FANOUT: &str = "actor.properties.options.fanout-enabled";
const CHECKPOINT: &str = "actor.properties.options.checkpointLocation";
const WAIT_TIME: &str = "actor.properties.test.waittimeMS";
const PRIMARY_KEY: &str = "actor.properties.options.primary-key";
const OP_COLUMN: &str = "actor.properties.options.op-column";
const SEQUENCE_COLUMN: &str = "actor.properties.options.sequence-column";
const PARTITION_BY: &str = "actor.properties.options.partition-by";
const KEYS: [&str; 13] = [
    TYPE,
    TABLE,
    VIEW,
    OUTPUT_MODE,
    TRIGGER_MODE,
    TRIGGER_INTERVAL,
    FANOUT,
    CHECKPOINT,
    PRIMARY_KEY,
    OP_COLUMN,
    SEQUENCE_COLUMN,
    PARTITION_BY,
    WAIT_TIME,
];

/// The last two are how existing jobs name this writer.
const TYPES: [&str; 3] =
    ["iceberg-stream-writer", "delta-writer", "com.qwshen.etl.sink.IcebergStreamWriter"];

#[derive(Debug, PartialEq)]
pub(crate) struct JobFile {
    pub(crate) table: String,
    pub(crate) view: String,
    pub(crate) output_mode: OutputMode,
    pub(crate) trigger: Trigger,
    pub(crate) fanout: Option<bool>,
    pub(crate) checkpoint: Option<String>,
    pub(crate) key: Vec<String>,
    pub(crate) op_column: Option<String>,
    pub(crate) sequence_columns: Vec<String>,
    pub(crate) partition_fields: Vec<String>,
    pub(crate) stop_after: Option<Duration>,
}

impl JobFile {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::of(&syntax::read(path)?)
    }

    fn of(entries: &Entries) -> Result<Self> {
        // A section with nothing in it reads as a key with no value.
        let is_known = |key: &str, value: &str| {
            KEYS.iter().any(|known| {
                *known == key || (value.is_empty() && known.starts_with(&format!("{key}.")))
            })
        };
        if let Some((key, _)) = entries.iter().find(|(key, value)| !is_known(key, value)) {
            bail!("`{key}` is not a key of a job; those are {}", KEYS.join(", "));
        }
        let text = |key| entries.get(key).filter(|value| !value.is_empty()).cloned();
        let required = |key| text(key).ok_or_else(|| anyhow!("`{key}` is missing"));
        let kind = required(TYPE)?;
        ensure!(
            TYPES.contains(&kind.as_str()),
            "invalid value `{kind}` for `{TYPE}`; give {}",
            TYPES[0]
        );

        let modes = [
            ("append", OutputMode::Append),
            ("complete", OutputMode::Complete),
            ("update", OutputMode::Update),
        ];
        let output_mode =
            parsed(entries, OUTPUT_MODE, |text| choice(text, &modes))?.unwrap_or_default();
        if let Some(key) =
            [PRIMARY_KEY, OP_COLUMN, SEQUENCE_COLUMN].into_iter().find(|it| text(it).is_some())
        {
            ensure!(output_mode == OutputMode::Update, "`{key}` needs `outputMode: update`");
        }
        let interval = parsed(entries, TRIGGER_INTERVAL, parse_interval)?.unwrap_or_default();
        let triggers =
            [("once", Trigger::Once), ("processingTime", Trigger::ProcessingTime(interval))];
        let millis = |text: &str| text.parse().map_err(|_| "a number of milliseconds".to_owned());
        Ok(Self {
            table: required(TABLE)?,
            view: required(VIEW)?,
            output_mode,
            trigger: parsed(entries, TRIGGER_MODE, |text| choice(text, &triggers))?
                .unwrap_or(Trigger::ProcessingTime(interval)),
            fanout: parsed(entries, FANOUT, |text| {
                choice(text, &[("true", true), ("false", false)])
            })?,
            checkpoint: text(CHECKPOINT),
            key: parsed(entries, PRIMARY_KEY, names)?.unwrap_or_default(),
            op_column: text(OP_COLUMN),
            sequence_columns: parsed(entries, SEQUENCE_COLUMN, names)?.unwrap_or_default(),
            partition_fields: text(PARTITION_BY)
                .as_deref()
                .map(partition_fields)
                .unwrap_or_default(),
            stop_after: parsed(entries, WAIT_TIME, millis)?.map(Duration::from_millis),
        })
    }
}

/// The comma in `bucket(16, id)` separates no fields.
fn partition_fields(text: &str) -> Vec<String> {
    let mut is_in_call = false;
    let is_separator = |letter| {
        is_in_call = letter == '(' || is_in_call && letter != ')';
        letter == ',' && !is_in_call
    };
    text.split(is_separator).map(|it| it.trim().to_owned()).collect()
}

fn parsed<T>(
    entries: &Entries,
    key: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    let parse = |text: &String| {
        parse(text)
            .map_err(|expected| anyhow!("invalid value `{text}` for `{key}`; give {expected}"))
    };
    entries.get(key).filter(|text| !text.is_empty()).map(parse).transpose()
}
