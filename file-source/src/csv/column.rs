//! Fields to the values of one Arrow array.

use std::sync::Arc;

use arrow::{
    array::{
        ArrayRef, ArrowPrimitiveType, BinaryBuilder, BooleanBuilder, PrimitiveBuilder,
        StringBuilder,
    },
    datatypes::{
        DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
        Int32Type, Int64Type, Time32MillisecondType, Time64MicrosecondType, TimeUnit,
        TimestampMicrosecondType,
    },
};

use chrono::NaiveTime;

use super::{
    CsvOptions,
    number::DecimalMark,
    records::Field,
    refusal::{Parsed, Refusal},
    temporal::{self, Calendar},
};

const UUID_LENGTH: usize = 36;

const NOT_A_BOOLEAN: Refusal = Refusal::invalid("is not a boolean; write `true` or `false`", None);
const NOT_HEXADECIMAL: Refusal =
    Refusal::invalid("is not binary data; write two hexadecimal digits for each byte", None);

const PADDED_KEY: Refusal = Refusal::invalid(
    "starts with a zero or a plus, which a numeric key would lose; remove it, or make the key text",
    None,
);

const TIME_IN_DATE: Refusal = Refusal::invalid(
    "has a time of day, which a key or sequence column of dates would lose; use a table in which \
     the column is a timestamp",
    None,
);
const PAST_MICROS: Refusal = Refusal::invalid(
    "has digits past microseconds, which a key or sequence column would lose; give it as a number",
    None,
);

/// How a file spells its values.
#[derive(Clone, Debug)]
pub(super) struct Spelling {
    pub(super) mark: DecimalMark,
    pub(super) calendar: Calendar,
    /// Whether a double must keep every digit. The column's type may be a guess from another file.
    pub(super) has_exact_doubles: bool,
    /// In lower case.
    key_columns: Vec<String>,
    sequence_columns: Vec<String>,
}

impl Spelling {
    pub(super) fn new(mark: DecimalMark, options: &CsvOptions, has_exact_doubles: bool) -> Self {
        let (calendar, key_columns) = (Calendar::new(options), options.key_columns.clone());
        let sequence_columns = options.sequence_columns.clone();
        Self { mark, calendar, has_exact_doubles, key_columns, sequence_columns }
    }

    /// A builder for the values of `column`, unless CSV cannot hold its type.
    pub(super) fn builder_for(
        &self,
        column: &arrow::datatypes::Field,
        capacity: usize,
    ) -> Option<Box<dyn ColumnBuilder + '_>> {
        let values = builder(column.data_type(), self, capacity)?;
        let name = column.name().to_lowercase();
        let is_key = self.key_columns.contains(&name);
        let is_compared = is_key || self.sequence_columns.contains(&name);
        Some(match column.data_type() {
            number if is_key && number.is_numeric() => {
                Box::new(Checked { values, check: check_is_unpadded })
            }
            DataType::Date32 if is_compared => {
                Box::new(Checked { values, check: |text: &str| self.check_is_whole_day(text) })
            }
            time if is_compared && time.is_temporal() => {
                Box::new(Checked { values, check: check_is_whole_micros })
            }
            _ => values,
        })
    }

    fn check_is_whole_day(&self, text: &str) -> Parsed<()> {
        let time = self.calendar.moment(text).ok().and_then(|moment| moment.time);
        if time.is_some_and(|time| time != NaiveTime::MIN) { Err(&TIME_IN_DATE) } else { Ok(()) }
    }
}

pub(super) trait ColumnBuilder {
    fn push(&mut self, field: Field<'_>) -> Parsed<()>;

    /// The values, which need a cast if the type is another layout or unit of theirs.
    fn finish(&mut self) -> ArrayRef;
}

/// A builder with room for `capacity` values, unless CSV cannot hold the type.
pub(super) fn builder<'a>(
    data_type: &DataType,
    spelling: &'a Spelling,
    capacity: usize,
) -> Option<Box<dyn ColumnBuilder + 'a>> {
    fn primitive<'a, T: ArrowPrimitiveType>(
        data_type: &DataType,
        capacity: usize,
        parse: impl Fn(&str) -> Parsed<T::Native> + 'a,
    ) -> Box<dyn ColumnBuilder + 'a> {
        let values = PrimitiveBuilder::<T>::with_capacity(capacity);
        Box::new(Primitives { values: values.with_data_type(data_type.clone()), parse })
    }

    let (ty, size, mark, calendar) = (data_type, capacity, spelling.mark, &spelling.calendar);
    Some(match *data_type {
        DataType::Int8 => primitive::<Int8Type>(ty, size, move |text| mark.integer(text)),
        DataType::Int16 => primitive::<Int16Type>(ty, size, move |text| mark.integer(text)),
        DataType::Int32 => primitive::<Int32Type>(ty, size, move |text| mark.integer(text)),
        DataType::Int64 => primitive::<Int64Type>(ty, size, move |text| mark.integer(text)),
        DataType::Float32 => primitive::<Float32Type>(ty, size, move |text| mark.float(text)),
        DataType::Float64 if spelling.has_exact_doubles => {
            primitive::<Float64Type>(ty, size, move |text| mark.exact_double(text))
        }
        DataType::Float64 => primitive::<Float64Type>(ty, size, move |text| mark.float(text)),
        DataType::Decimal128(precision, scale) => {
            primitive::<Decimal128Type>(ty, size, move |text| mark.decimal(text, precision, scale))
        }
        DataType::Date32 => primitive::<Date32Type>(ty, size, |text| calendar.date(text)),
        DataType::Time32(TimeUnit::Millisecond) => {
            primitive::<Time32MillisecondType>(ty, size, |text| {
                Ok((temporal::time_of_day(text)? / 1000) as i32)
            })
        }
        DataType::Time64(TimeUnit::Microsecond) => {
            primitive::<Time64MicrosecondType>(ty, size, temporal::time_of_day)
        }
        DataType::Timestamp(_, ref zone) => {
            let in_micros = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
            let is_instant = zone.is_some();
            primitive::<TimestampMicrosecondType>(&in_micros, size, move |text| {
                calendar.timestamp(text, is_instant)
            })
        }
        DataType::Boolean => Box::new(BooleanBuilder::with_capacity(size)),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            Box::new(StringBuilder::with_capacity(size, size * 8))
        }
        _ if data_type.is_binary() => {
            Box::new(Binaries { values: BinaryBuilder::with_capacity(size, 0), bytes: Vec::new() })
        }
        _ => return None,
    })
}

/// Whether this is how databases and statistics tools write NULL. In text it is only text.
pub(super) fn is_null_word(text: &str) -> bool {
    ["null", "\\N", "na", "n/a"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Parses a field of a type other than text, where surrounding spaces mean nothing.
#[inline]
fn nullable<T>(field: Field<'_>, parse: impl FnOnce(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    let text = match field.text.as_bytes() {
        [] => return Ok(None),
        [b'!'..=b'~', .., b'!'..=b'~'] => field.text,
        _ => field.text.trim(),
    };
    match parse(text) {
        Ok(value) => Ok(Some(value)),
        Err(_) if text.is_empty() || is_null_word(text) => Ok(None),
        Err(refusal) => Err(refusal),
    }
}

struct Primitives<T: ArrowPrimitiveType, F> {
    values: PrimitiveBuilder<T>,
    parse: F,
}

impl<T: ArrowPrimitiveType, F: Fn(&str) -> Parsed<T::Native>> ColumnBuilder for Primitives<T, F> {
    fn push(&mut self, field: Field<'_>) -> Parsed<()> {
        self.values.append_option(nullable(field, &self.parse)?);
        Ok(())
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(self.values.finish())
    }
}

/// Values whose text must pass a check first.
struct Checked<'a, F> {
    values: Box<dyn ColumnBuilder + 'a>,
    check: F,
}

impl<F: Fn(&str) -> Parsed<()>> ColumnBuilder for Checked<'_, F> {
    fn push(&mut self, field: Field<'_>) -> Parsed<()> {
        (self.check)(field.text.trim())?;
        self.values.push(field)
    }

    fn finish(&mut self) -> ArrayRef {
        self.values.finish()
    }
}

fn check_is_unpadded(text: &str) -> Parsed<()> {
    match text.trim_start_matches('-').as_bytes() {
        [b'+', ..] | [b'0', b'0'..=b'9', ..] => Err(&PADDED_KEY),
        _ => Ok(()),
    }
}

fn check_is_whole_micros(text: &str) -> Parsed<()> {
    let fraction = text.rsplit_once('.').map_or("", |(_, fraction)| fraction);
    let mut past_micros = fraction.bytes().take_while(u8::is_ascii_digit).skip(6);
    if past_micros.all(|digit| digit == b'0') { Ok(()) } else { Err(&PAST_MICROS) }
}

impl ColumnBuilder for BooleanBuilder {
    fn push(&mut self, field: Field<'_>) -> Parsed<()> {
        self.append_option(nullable(field, boolean)?);
        Ok(())
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Self::finish(self))
    }
}

fn boolean(text: &str) -> Parsed<bool> {
    let is_one_of = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_one_of(["true", "t", "yes", "y", "1"]) {
        Ok(true)
    } else if is_one_of(["false", "f", "no", "n", "0"]) {
        Ok(false)
    } else {
        Err(&NOT_A_BOOLEAN)
    }
}

impl ColumnBuilder for StringBuilder {
    fn push(&mut self, field: Field<'_>) -> Parsed<()> {
        self.append_option((field.is_quoted || !field.text.is_empty()).then_some(field.text));
        Ok(())
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Self::finish(self))
    }
}

struct Binaries {
    values: BinaryBuilder,
    bytes: Vec<u8>,
}

impl ColumnBuilder for Binaries {
    fn push(&mut self, field: Field<'_>) -> Parsed<()> {
        let text = field.text.trim();
        if (text.is_empty() && !field.is_quoted) || is_null_word(text) {
            self.values.append_null();
            return Ok(());
        }
        let digits = text.strip_prefix("\\x").or_else(|| text.strip_prefix("0x")).unwrap_or(text);
        // A UUID is written in groups.
        let ungrouped = (digits.len() == UUID_LENGTH).then(|| digits.replace('-', ""));
        let digits = ungrouped.as_deref().unwrap_or(digits);
        self.bytes.clear();
        for pair in digits.as_bytes().chunks(2) {
            let digit = |at: usize| pair.get(at).and_then(|&byte| char::from(byte).to_digit(16));
            let (high, low) = digit(0).zip(digit(1)).ok_or(&NOT_HEXADECIMAL)?;
            self.bytes.push((high * 16 + low) as u8);
        }
        self.values.append_value(&self.bytes);
        Ok(())
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(self.values.finish())
    }
}
