//! Values from their text. Each failure says what was expected.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use change_stream::same_name;
use delta_merge::{DeleteMode, NewColumns, OnSchemaChange};
use hive_catalog::Metastore;
use pixels_cdc_source::{ColumnForm, DecimalForm, OnBadRecord, OnReplacedTarget, Shard};

type Parsed<T> = Result<T, String>;

/// Far more than any server has, and few enough to list.
const MAX_BUCKETS: u32 = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TriggerMode {
    Once,
    AvailableNow,
    ProcessingTime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SinkMode {
    Delta,
    Noop,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tables {
    All,
    Named(Vec<String>),
}

/// Letter case, `-` and `_` do not matter, so Spark's `availableNow` is `available-now`.
pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let plain = |text: &str| text.trim().replace(['-', '_'], "").to_lowercase();
    let found = choices.iter().find(|(name, _)| plain(name) == plain(text));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        format!("one of {}", names.join(", "))
    })
}

pub(super) fn text(text: &str) -> Parsed<String> {
    Ok(text.to_owned())
}

pub(super) fn boolean(text: &str) -> Parsed<bool> {
    choice(text, &[("true", true), ("false", false)])
}

pub fn parse_port(text: &str) -> Parsed<u16> {
    text.trim().parse().map_err(|_| "a port from 0 to 65535".into())
}

pub(super) fn count(text: &str) -> Parsed<usize> {
    text.trim().parse().map(NonZeroUsize::get).map_err(|_| "a whole number above 0".into())
}

pub(super) fn bucket_count(text: &str) -> Parsed<NonZeroU32> {
    let count = text.trim().parse().ok().filter(|count: &NonZeroU32| count.get() <= MAX_BUCKETS);
    count.ok_or_else(|| format!("a whole number from 1 to {MAX_BUCKETS}"))
}

pub(super) fn shard(text: &str) -> Parsed<Shard> {
    text.parse()
        .map_err(|_| "a worker's number and the count of workers, such as `0/4` to `3/4`".into())
}

pub(super) fn metastore(text: &str) -> Parsed<Metastore> {
    Metastore::new(text)
        .map_err(|_| "thrift://host:port, or several with commas between them".into())
}

pub(super) fn millis(text: &str) -> Parsed<Duration> {
    text.trim().parse().map(Duration::from_millis).map_err(|_| "a number of milliseconds".into())
}

pub(super) fn size(text: &str) -> Parsed<u64> {
    let bytes = parse_size::parse_size(text.trim()).ok().filter(|&bytes| bytes > 0);
    bytes.ok_or("a size such as `512MiB` or `2GiB`".into())
}

pub(super) fn memory_limit(text: &str) -> Parsed<usize> {
    match usize::try_from(size(text)?) {
        Ok(bytes) if bytes >= 256 << 20 => Ok(bytes),
        _ => Err("a size of at least `256MiB`".into()),
    }
}

pub fn pair(text: &str) -> Parsed<(String, String)> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// The trimmed parts between the `separator`s that stand outside backticks.
pub fn split_unquoted(text: &str, separator: char) -> Vec<&str> {
    let (has_pairs, mut is_quoted) = (text.matches('`').count().is_multiple_of(2), false);
    let is_separator = |letter| {
        is_quoted ^= letter == '`' && has_pairs;
        letter == separator && !is_quoted
    };
    text.split(is_separator).map(str::trim).collect()
}

/// A name that holds a comma stands in backticks.
pub fn names(text: &str) -> Parsed<Vec<String>> {
    let unquoted = |name: &str| {
        name.strip_prefix('`').and_then(|it| it.strip_suffix('`')).unwrap_or(name).to_owned()
    };
    let names: Vec<_> = split_unquoted(text, ',').into_iter().map(unquoted).collect();
    let is_repeated = |at: usize| names[..at].iter().any(|n| same_name(n, &names[at]));
    if names.iter().any(String::is_empty) || (0..names.len()).any(is_repeated) {
        return Err("different names, separated by commas".into());
    }
    Ok(names)
}

impl std::str::FromStr for Tables {
    type Err = String;

    fn from_str(text: &str) -> Parsed<Self> {
        if text.trim().eq_ignore_ascii_case("all") {
            return Ok(Self::All);
        }
        names(text).map(Self::Named)
    }
}

pub fn parse_buckets(text: &str) -> Parsed<Vec<i32>> {
    let range = |part: &str| {
        // The one negative bucket has a sign, not a dash.
        let (first, last) =
            part.split_once('-').filter(|p| !p.0.is_empty()).unwrap_or((part, part));
        let (first, last): (i32, i32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last && last.abs_diff(first) < MAX_BUCKETS).then_some(first..=last)
    };
    let ranges: Option<Vec<_>> = text.split(',').map(|part| range(part.trim())).collect();
    Ok(ranges.ok_or("buckets and ranges such as `0,4-7`")?.into_iter().flatten().collect())
}

pub(super) fn trigger_mode(text: &str) -> Parsed<TriggerMode> {
    use TriggerMode::*;
    let modes =
        [("once", Once), ("available-now", AvailableNow), ("processing-time", ProcessingTime)];
    choice(text, &modes)
}

pub(super) fn sink_mode(text: &str) -> Parsed<SinkMode> {
    if text.trim().eq_ignore_ascii_case("hudi") {
        return Err("delta or noop, as Hudi is not supported".into());
    }
    choice(text, &[("delta", SinkMode::Delta), ("noop", SinkMode::Noop)])
}

pub(super) fn delete_mode(text: &str) -> Parsed<DeleteMode> {
    use DeleteMode::*;
    choice(text, &[("hard", Hard), ("soft", Soft), ("ignore", Ignore)])
}

pub(super) fn new_columns(text: &str) -> Parsed<NewColumns> {
    use NewColumns::*;
    choice(text, &[("refuse", Refuse), ("ignore", Ignore), ("add", Add)])
}

pub(super) fn on_bad_record(text: &str) -> Parsed<OnBadRecord> {
    choice(text, &[("fail", OnBadRecord::Fail), ("dead-letter", OnBadRecord::DeadLetter)])
}

pub(super) fn on_schema_change(text: &str) -> Parsed<OnSchemaChange> {
    choice(text, &[("stop", OnSchemaChange::Stop), ("follow", OnSchemaChange::Follow)])
}

pub(super) fn on_replaced_target(text: &str) -> Parsed<OnReplacedTarget> {
    use OnReplacedTarget::*;
    choice(text, &[("refuse", Refuse), ("replay", Replay), ("discard", Discard)])
}

pub(super) fn decimal_form(text: &str) -> Parsed<DecimalForm> {
    use DecimalForm::*;
    choice(text, &[("auto", Auto), ("unscaled", Unscaled), ("text", Text), ("float", Float)])
}

pub fn column_form(text: &str) -> Parsed<(String, ColumnForm)> {
    let parsed = text
        .rsplit_once('=')
        .and_then(|(name, form)| Some((name.trim().to_owned(), form.parse().ok()?)));
    parsed.ok_or_else(|| {
        "[TABLE.]COLUMN=FORM, with millis, micros, nanos, days, text, float, double, \
         unscaled, base64 or raw"
            .into()
    })
}
