//! What the start of a file says about the rest.

use std::{cmp::Reverse, path::Path};

use super::options::USUAL_DELIMITERS;
use super::{
    CsvOption, CsvOptions, MAX_COLUMNS,
    chunks::ChunkReader,
    column::Spelling,
    expected::{Columns, Expected},
    header, headerless,
    number::DecimalMark,
    records::{Dialect, Records},
    sample::{Row, Sample},
    titles,
};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct FileLayout {
    pub(super) dialect: Dialect,
    pub(super) spelling: Spelling,
    pub(super) columns: Columns,
    /// Empty fields may trail as far as in the first row. More than that suggests a delimiter
    /// inside a value, which has shifted the others.
    max_field_count: usize,
    /// The names in the header, if there is one and it has several.
    header: Vec<String>,
    /// The lines above the header or the first record, with their numbers.
    pub(super) titles: Vec<(u64, String)>,
    keeps_blank_rows: bool,
}

impl FileLayout {
    /// Reads the start of `source` and leaves it at the first row of data. A file that holds
    /// nothing has no layout.
    pub(super) fn detect(
        source: &mut ChunkReader,
        expected: &Expected,
        options: &CsvOptions,
    ) -> Result<Option<Self>> {
        let (head, path) = (source.head()?, source.path().to_owned());
        let whole = head.text(&path)?;
        if whole.bytes().take(4).any(|byte| byte == 0) {
            let reason = "the file is not UTF-8 text; give its encoding, such as `utf-16le`";
            return Err(Error::layout(&path, 1, reason, Some(CsvOption::Encoding)));
        }
        let (declared, text) = split_declaration(whole);
        let delimiters = match options.delimiter.or(declared) {
            Some(delimiter) => vec![delimiter],
            None => {
                let others = USUAL_DELIMITERS.into_iter().filter(|&d| d != expected.delimiter);
                [expected.delimiter].into_iter().chain(others).collect()
            }
        };

        let spelling = Spelling::new(DecimalMark::Either, options, expected.is_open);
        let (mut readings, mut too_wide) = (Vec::new(), None);
        for delimiter in delimiters {
            let sample = Sample::read(&path, text, 1, delimiter);
            if sample.rows.is_empty() && sample.error.is_none() {
                let reason = "the first MiB holds nothing but empty rows; remove them";
                return if source.is_exhausted() {
                    Ok(None)
                } else {
                    Err(Error::layout(&path, 1, reason, None))
                };
            }
            // Another delimiter may be common within a long text.
            if let Some(row) = sample.rows.first().filter(|row| row.extent() > MAX_COLUMNS) {
                let reason = format!("the row has more than {MAX_COLUMNS} columns");
                too_wide = Some(Error::layout(&path, row.line, reason, None));
                continue;
            }
            // Any delimiter that does not occur would pass for that of a single column.
            if readings.is_empty() || sample.rows.iter().any(|row| row.fields.len() > 1) {
                readings.push(Reading::new(&path, sample, expected, &spelling));
            }
        }
        let best = readings.into_iter().min_by_key(|r| (Reverse(r.score), r.columns.is_err()));
        let has_columns =
            |reading: &Reading| reading.columns.as_ref().is_ok_and(|it| it.named_count > 1);
        let Some(Reading { sample, first_row, start, columns, has_header, .. }) =
            best.filter(|it| too_wide.is_none() || has_columns(it))
        else {
            return too_wide.map_or(Ok(None), Err);
        };

        let (columns, rows) = (columns?, &sample.rows[first_row..]);
        let mark = DecimalMark::given(options).unwrap_or_else(|| {
            DecimalMark::detect(numbers(rows, &columns), sample.dialect.delimiter)
        });
        let first_counts = sample.rows[first_row.saturating_sub(1)..].iter().take(2);
        let header = sample.rows[..first_row].last().filter(|row| has_header && row.extent() > 1);
        let spelling = Spelling::new(mark, options, expected.is_open);
        let titles = &sample.rows[..first_row - usize::from(has_header)];
        titles::check(&path, text, (titles, rows), &columns, expected, &spelling)?;
        let title =
            |row: &Row| (row.line, text[row.span.clone()].trim().chars().take(80).collect());
        source.skip(whole.len() - text.len() + if first_row == 0 { 0 } else { start });
        Ok(Some(Self {
            header: header.map(|row| row.fields[..row.extent()].to_vec()).unwrap_or_default(),
            dialect: sample.dialect,
            spelling,
            titles: titles.iter().map(title).collect(),
            keeps_blank_rows: options.keeps_blank_rows,
            max_field_count: first_counts
                .map(|row| row.fields.len())
                .fold(columns.named_count, usize::max),
            columns,
        }))
    }

    pub(super) fn records<'a>(
        &self,
        path: &'a Path,
        text: &'a str,
        first_line: u64,
    ) -> Records<'a> {
        let mut records = Records::new(path, text, first_line, self.dialect);
        records.keeps_blank_rows = self.keeps_blank_rows;
        records
    }

    /// Moves to the next row of data. Files that were joined end to end repeat their header.
    #[inline]
    pub(super) fn advance(&self, records: &mut Records<'_>) -> Result<bool> {
        while records.advance()? {
            let is_name = |(name, at): (&String, usize)| {
                records.field(at).text.trim_start_matches('\u{feff}').trim() == name
            };
            if self.header.is_empty() || !self.header.iter().zip(0..).all(is_name) {
                return self.check(records).map(|()| true);
            }
        }
        Ok(false)
    }

    /// Refuses a record that has too few fields, or a value that belongs to no column.
    #[inline]
    fn check(&self, record: &Records<'_>) -> Result<()> {
        let (columns, count) = (&self.columns, record.field_count());
        if !(columns.required_count..=self.max_field_count).contains(&count)
            || (columns.named_count..count).any(|position| !record.field(position).is_blank())
        {
            return Err(record.error(wrong_count(count, columns, self.dialect), None));
        }
        match columns.unnamed.iter().find(|&&position| !record.field(position).is_blank()) {
            Some(position) => {
                let number = position + 1;
                let reason =
                    format!("field {number} has a value but no name; add one to the header");
                Err(record.error(reason, None))
            }
            None => Ok(()),
        }
    }
}

/// Splits off the `sep=;` by which Excel learns the delimiter, but not its line end.
fn split_declaration(text: &str) -> (Option<u8>, &str) {
    match *text.as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n', ..]
            if delimiter.is_ascii_punctuation() && delimiter != b'"' || delimiter == b'\t' =>
        {
            (Some(delimiter), &text["sep=;".len()..])
        }
        _ => (None, text),
    }
}

/// The values in the columns that hold numbers or might.
fn numbers<'a>(rows: &'a [Row], columns: &'a Columns) -> impl Iterator<Item = &'a str> {
    let numeric = columns
        .list
        .iter()
        .filter(|column| column.known.as_ref().is_none_or(|field| field.data_type().is_numeric()));
    numeric.filter_map(|column| column.position).flat_map(move |position| {
        rows.iter().filter_map(move |row| row.fields.get(position).map(String::as_str))
    })
}

fn wrong_count(count: usize, columns: &Columns, dialect: Dialect) -> String {
    let (least, most) = (columns.required_count, columns.named_count);
    let expected = if least == most { least.to_string() } else { format!("{least} or {most}") };
    let delimiter = char::from(dialect.delimiter).escape_default();
    let advice = if count < least {
        "complete or remove the row"
    } else {
        "put quotes around any value that holds the delimiter"
    };
    format!("expected {expected} fields separated by `{delimiter}`, found {count}; {advice}")
}

/// The file as one delimiter would have it.
struct Reading {
    sample: Sample,
    /// How many fields speak for the delimiter.
    score: usize,
    /// Where the data starts, in the sample's rows and in the text.
    first_row: usize,
    start: usize,
    has_header: bool,
    columns: Result<Columns>,
}

impl Reading {
    fn new(path: &Path, sample: Sample, expected: &Expected, spelling: &Spelling) -> Self {
        let rows = &sample.rows;
        if let Some((index, count)) = header::find_by_names(rows, expected, spelling) {
            // Names are better evidence than any number of fields.
            return Self::with_header(path, sample, index, usize::MAX / 2 + count, expected);
        }
        if expected.table_width > 0 {
            return Self::without_header(path, sample, expected, spelling);
        }

        let Some(index) = header::find_by_shape(rows) else {
            let reason = "no header was found; add a first row with the column names";
            return Self::unreadable(sample, Error::layout(path, 1, reason, None));
        };
        let (line, score) = (rows[index].line, rows[index].filled().count());
        let is_value = |text: &&str| {
            spelling.mark.float::<f64>(text).is_ok() && text.contains(char::is_numeric)
                || spelling.calendar.moment(text).is_ok()
        };
        let no_header = rows[index].filled().find(is_value).map(|value| {
            let reason = format!(
                "`{value}` is a value where a column name should be; add a header, which a new \
                 table needs"
            );
            Error::layout(path, line, reason, None)
        });
        let reading = Self::with_header(path, sample, index, score, expected);
        Self { columns: no_header.map_or(reading.columns, Err), ..reading }
    }

    fn with_header(path: &Path, sample: Sample, index: usize, score: usize, to: &Expected) -> Self {
        let row = &sample.rows[index];
        let columns =
            header::columns(row, to).map_err(|reason| Error::layout(path, row.line, reason, None));
        Self { score, first_row: index + 1, start: row.span.end, has_header: true, columns, sample }
    }

    fn without_header(
        path: &Path,
        sample: Sample,
        expected: &Expected,
        spelling: &Spelling,
    ) -> Self {
        let columns = headerless::columns(&sample.rows, expected);
        let first_row = headerless::count_titles(&sample.rows, &columns, spelling);
        let misfit = |line: u64, count: usize| {
            let (width, names) = (expected.fields.len(), expected.names());
            let delimiter = char::from(sample.dialect.delimiter).escape_default();
            let reason = format!(
                "expected a header or {width} fields ({names}), found {count} when split at \
                 `{delimiter}`; give the delimiter, or check that this is the table's file"
            );
            Error::layout(path, line, reason, Some(CsvOption::Delimiter))
        };
        let Some(row) = sample.rows.get(first_row) else {
            let first = sample.rows.first();
            let error = misfit(first.map_or(1, |r| r.line), first.map_or(0, |r| r.fields.len()));
            return Self::unreadable(sample, error);
        };

        let (fitting, typed) = headerless::count_fitting(row, &columns, spelling);
        let count = row.fields.len();
        let (score, columns) =
            if count < columns.required_count || row.extent() > columns.named_count {
                (count.min(columns.named_count) - 1, Err(misfit(row.line, count)))
            } else if fitting == 0 && typed > 1 {
                let reason = format!(
                    "the row is neither data nor a header of this table; name the columns {}",
                    expected.names()
                );
                (columns.named_count, Err(Error::layout(path, row.line, reason, None)))
            } else {
                (columns.named_count + fitting, Ok(columns))
            };
        Self { score, first_row, start: row.span.start, has_header: false, columns, sample }
    }

    fn unreadable(mut sample: Sample, otherwise: Error) -> Self {
        let columns = Err(sample.error.take().unwrap_or(otherwise));
        Self { sample, score: 0, first_row: 0, start: 0, has_header: false, columns }
    }
}
