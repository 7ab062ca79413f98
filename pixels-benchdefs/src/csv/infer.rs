//! The schema of a file of changes.

use std::{path::Path, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pixels_metadata::PixelsType;

use super::{
    CsvOptions, ReadProgress,
    column::{self, Spelling},
    layout::Layout,
    number::{self, DecimalMark},
    source::Source,
    target::Target,
};
use crate::{Error, Result};

pub(super) fn schema(path: &Path, target: &Target, options: &CsvOptions) -> Result<SchemaRef> {
    let mut source = Source::open(path, options, ReadProgress::of(&[])?)?;
    let layout = Layout::detect(&mut source, target, options)?.ok_or_else(|| Error::empty(path))?;
    let columns = &layout.columns.list;
    let mut guesses: Vec<(usize, Candidates)> = columns
        .iter()
        .filter(|column| column.known.is_none())
        .filter_map(|column| Some((column.position?, Candidates::ALL)))
        .collect();
    if !guesses.is_empty() {
        scan(&mut source, &layout, &mut guesses)?;
    }

    let mut inferred = guesses.iter().map(|(_, candidates)| candidates.narrowest());
    let mut fields = Vec::new();
    for column in columns {
        let field = column.known.clone().unwrap_or_else(|| {
            Field::new(&column.name, inferred.next().unwrap_or(DataType::Utf8), true)
        });
        if column::builder(field.data_type(), &layout.spelling, 0).is_none() {
            return Err(Error::unsupported(&field));
        }
        fields.push(field);
    }
    Ok(Arc::new(Schema::new(fields)))
}

fn scan(source: &mut Source, layout: &Layout, guesses: &mut [(usize, Candidates)]) -> Result<()> {
    let mut total_line = None;
    while let Some(chunk) = source.next_chunk(layout.dialect)? {
        let path = source.path();
        let mut records = layout.records(path, chunk.text(path)?, chunk.first_line);
        while layout.advance(&mut records)? {
            let is_total = records.field(0).text.trim().eq_ignore_ascii_case("total")
                && records.fields().any(|field| field.is_blank());
            total_line = is_total.then(|| records.line());
            for (position, candidates) in &mut *guesses {
                candidates.narrow(records.field(*position).text.trim(), &layout.spelling);
            }
        }
    }
    // No type would refuse such a row: its label would just turn the first column into text.
    let reason = "the last row is a total and not data; remove it";
    total_line.map_or(Ok(()), |line| Err(Error::layout(source.path(), line, reason, None)))
}

/// The types that hold every value of a column so far.
///
/// An ambiguous value such as `1,234` keeps its type, so that reading asks what it means instead
/// of quietly making the column text.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidates {
    has_value: bool,
    boolean: bool,
    long: bool,
    double: bool,
    date: bool,
    timestamp: bool,
}

impl Candidates {
    pub(super) const ALL: Self = Self {
        has_value: false,
        boolean: true,
        long: true,
        double: true,
        date: true,
        timestamp: true,
    };

    pub(super) fn narrow(&mut self, text: &str, spelling: &Spelling) {
        if text.is_empty() || column::is_null_word(text) {
            return;
        }
        self.has_value = true;
        self.boolean &= text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        if self.long || self.double {
            let (long, double) = number_types(text, spelling.mark);
            self.long &= long;
            self.double &= double;
        }
        if self.timestamp {
            let is_bare_number = text.bytes().all(|byte| byte.is_ascii_digit());
            let (date, timestamp) = match spelling.calendar.moment(text) {
                _ if is_bare_number => (false, false),
                Ok(moment) => (moment.time.is_none(), true),
                Err(refusal) => (refusal.is_ambiguous, refusal.is_ambiguous),
            };
            self.date &= date;
            self.timestamp &= timestamp;
        }
    }

    pub(super) fn narrowest(self) -> DataType {
        let pixels_type = match self {
            Self { has_value: false, .. } => PixelsType::String,
            Self { boolean: true, .. } => PixelsType::Boolean,
            Self { long: true, .. } => PixelsType::BigInt,
            Self { double: true, .. } => PixelsType::Double,
            Self { date: true, .. } => PixelsType::Date,
            Self { timestamp: true, .. } => PixelsType::Timestamp,
            _ => PixelsType::String,
        };
        pixels_type.to_arrow()
    }
}

/// Whether a long, and whether a double, loses nothing of `text`.
fn number_types(text: &str, mark: DecimalMark) -> (bool, bool) {
    if is_code(text, mark) {
        return (false, false);
    }
    let whole = |digits: &[u8]| {
        let value = lexical_core::parse::<i64>(digits).ok()?;
        Some((true, value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS))
    };
    if let Some(types) = whole(text.as_bytes()) {
        return types;
    }
    match mark.plain(text) {
        Ok(plain) => whole(plain.bytes()).unwrap_or_else(|| {
            let is_huge_integer = !plain.bytes().iter().any(|byte| b".e".contains(byte));
            (false, !is_huge_integer && mark.exact_double(text).is_ok())
        }),
        Err(refusal) => (refusal.is_ambiguous, refusal.is_ambiguous || number::is_non_finite(text)),
    }
}

/// Whether this reads as a number but is more likely a zip code, phone number, address or hash.
fn is_code(text: &str, mark: DecimalMark) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let count = |wanted: &[u8]| unsigned.bytes().filter(|byte| wanted.contains(byte)).count();
    matches!(unsigned.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
        || (count(b" ") > 0 && count(b".,") == 0)
        || (count(b".") > 1 && count(b",") == 0 && mark != DecimalMark::Comma)
        || (count(b"eE") > 0 && count(b".,+-") == 0)
}
