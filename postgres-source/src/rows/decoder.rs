//! The rows of `COPY` and of `pgoutput` as changes.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use change_stream::{ChangeBuilder, DeadLetter, Result, Run, Value, mark_whole};

use super::Shape;
use crate::error::malformed;
use crate::wire::Reader;

#[derive(Debug, Clone)]
pub(crate) struct Decoder {
    pub(crate) shape: Arc<Shape>,
    pub(crate) run: Run,
}

#[derive(Debug, Clone)]
enum Cell<'a> {
    Null,
    Unchanged,
    Text(Cow<'a, str>),
}

impl Decoder {
    /// `lines` are whole rows of `COPY`'s text format.
    pub(crate) fn copied_rows(&self, lines: &[u8]) -> Result<RecordBatch> {
        let lines = str::from_utf8(lines).map_err(|_| malformed("row"))?;
        let (mut builder, mut cells, mut row) = (self.shape.builder(), Vec::new(), Vec::new());
        for line in lines.split_terminator('\n') {
            cells.clear();
            cells.extend(line.split('\t').map(unescaped));
            if self.read(&cells, false, &mut row)? {
                builder.upsert(&row, None);
            }
        }
        builder.finish().map(mark_whole)
    }

    /// `messages` are inserts, updates, deletes and truncates, each after its length.
    pub(crate) fn changes(&self, messages: &[u8]) -> Result<RecordBatch> {
        let (mut builder, mut messages) = (self.shape.builder(), Reader(messages));
        while !messages.0.is_empty() {
            self.add_change(Reader(messages.counted()?.unwrap_or_default()), &mut builder)?;
        }
        builder.finish().map(mark_whole)
    }

    fn add_change(&self, mut message: Reader, builder: &mut ChangeBuilder) -> Result<()> {
        if message.u8()? == b'T' {
            builder.truncate();
            return Ok(());
        }
        let (_table, mut old, mut new) = (message.u32()?, None, None);
        while !message.0.is_empty() {
            let side = if message.u8()? == b'N' { &mut new } else { &mut old };
            *side = Some(tuple(&mut message)?);
        }
        let (mut old_key, mut row) = (Vec::new(), Vec::new());
        if let Some(old) = &old
            && !self.read(old, true, &mut old_key)?
        {
            // A row with such a key was never stored, so only its new key matters.
            old_key.clear();
        }
        let old_key = Some(&old_key[..]).filter(|it| !it.is_empty());
        let Some(mut new) = new else {
            old_key.into_iter().for_each(|key| builder.delete(key));
            return Ok(());
        };
        // Postgres sends the old key if a large one is unchanged, and a full identity has every value.
        for (cell, before) in new.iter_mut().zip(old.into_iter().flatten()) {
            if matches!((&*cell, &before), (Cell::Unchanged, Cell::Text(_))) {
                *cell = before;
            }
        }
        if self.read(&new, false, &mut row)? {
            builder.upsert(&row, old_key);
        } else if let Some(key) = old_key {
            builder.delete(key);
        } else if self.key_fits(&new) && self.read(&new, true, &mut row)? {
            // The older version must not pass for the row, nor lend it unchanged values later.
            builder.delete(&row);
        }
        Ok(())
    }

    fn key_fits(&self, cells: &[Cell]) -> bool {
        self.shape.key.iter().all(|&at| self.shape.kinds[at].read(cells[at].spelt()).is_some())
    }

    /// False if the row was set aside.
    fn read<'a>(
        &self,
        cells: &[Cell<'a>],
        only_key: bool,
        row: &mut Vec<Value<'a>>,
    ) -> Result<bool> {
        if cells.len() != self.shape.kinds.len() {
            return Err(malformed("row"));
        }
        row.clear();
        for (at, (cell, kind)) in cells.iter().zip(&self.shape.kinds).enumerate() {
            row.push(match cell {
                _ if only_key && !self.shape.key.contains(&at) => Value::Null,
                Cell::Null => Value::Null,
                Cell::Unchanged => Value::Unchanged,
                Cell::Text(text) => match kind.read_either(text.clone()) {
                    Some(value) => value,
                    None => return self.set_aside(cells, at).map(|()| false),
                },
            });
        }
        Ok(true)
    }

    fn set_aside(&self, cells: &[Cell], at: usize) -> Result<()> {
        let key: Vec<_> = self.shape.key.iter().map(|&at| cells[at].spelt()).collect();
        let cause = format!(
            "column `{}` is `{:.60}`, which {} cannot hold; to keep such values, make it a string \
             column and copy the table again",
            self.shape.fields[at].name(),
            cells[at].spelt(),
            self.shape.fields[at].data_type()
        );
        let mut letter = DeadLetter::new(format!("row {key:?} of `{}`", self.run.name), cause);
        for (field, cell) in self.shape.fields.iter().zip(cells) {
            letter = match cell {
                Cell::Null => letter.with_part(field.name(), None::<&str>),
                Cell::Unchanged => letter,
                Cell::Text(text) => letter.with_part(field.name(), Some(text.as_bytes())),
            };
        }
        self.run.set_aside(letter)
    }
}

impl Cell<'_> {
    fn spelt(&self) -> &str {
        match self {
            Self::Null => "\\N",
            Self::Unchanged => "(unchanged)",
            Self::Text(text) => text,
        }
    }
}

fn tuple<'a>(message: &mut Reader<'a>) -> Result<Vec<Cell<'a>>> {
    let count = message.u16()?;
    let cell = |_| match message.u8()? {
        b'n' => Ok(Cell::Null),
        b'u' => Ok(Cell::Unchanged),
        b't' => match message.counted()?.map(str::from_utf8) {
            Some(Ok(text)) => Ok(Cell::Text(text.into())),
            _ => Err(malformed("value")),
        },
        _ => Err(malformed("value")),
    };
    (0..count).map(cell).collect()
}

fn unescaped(field: &str) -> Cell<'_> {
    if !field.contains('\\') {
        return Cell::Text(field.into());
    } else if field == "\\N" {
        return Cell::Null;
    }
    let (mut text, mut letters) = (String::with_capacity(field.len()), field.chars());
    while let Some(letter) = letters.next() {
        text.push(match (letter == '\\').then(|| letters.next()).flatten() {
            Some('b') => '\x08',
            Some('f') => '\x0C',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('v') => '\x0B',
            other => other.unwrap_or(letter),
        });
    }
    Cell::Text(text.into())
}

#[cfg(test)]
mod tests {
    use arrow::util::display::array_value_to_string;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::rows::{Column, Kind, SqlType};

    const VALUES: [(Kind, &str, &str); 6] = [
        (Kind::Integer, "-7", "-7"),
        (Kind::Decimal(5, 2), "-1.50", "-1.50"),
        (Kind::Instant, "1969-12-31 23:59:59.5+00", "1969-12-31T23:59:59.500Z"),
        (Kind::Time, "24:00:00", "86400000000"),
        (Kind::Bytes, "\\xdead", "dead"),
        (Kind::Date, "0001-01-01", "0001-01-01"),
    ];

    fn decoder(kinds: Vec<Kind>) -> Decoder {
        let sql_type = SqlType { oid: 0, modifier: -1 };
        let column = |number: i16| Column { name: format!("c{number}"), number, sql_type };
        let shape =
            Shape::new(1, (1..=kinds.len() as i16).map(column).collect(), kinds, &[1], None);
        Decoder { shape: Arc::new(shape.unwrap()), run: Run::default() }
    }

    #[test]
    fn a_value_is_kept_or_refused() {
        let list = || Kind::List(Box::new(Kind::Text));
        let read = |kind, text: &str| {
            let line = format!("{}\n", text.replace('\\', "\\\\"));
            let rows = decoder(vec![kind]).copied_rows(line.as_bytes());
            rows.map(|rows| array_value_to_string(rows.column(0), 0).unwrap())
        };
        for (kind, text, shown) in VALUES {
            assert_eq!(read(kind, text).unwrap(), shown);
        }
        assert_eq!(read(list(), r#"{a,NULL,"NULL","b,\"c"}"#).unwrap(), r#"[a, , NULL, b,"c]"#);
        for (kind, text) in [
            (Kind::Date, "infinity"),
            (Kind::Date, "0044-03-15 BC"),
            (Kind::Timestamp, "0044-03-15 12:00:00 BC"),
            (Kind::Instant, "10000-01-01 00:00:00+00"),
            (Kind::Decimal(5, 2), "NaN"),
            (list(), "{{a},{b}}"),
            (list(), "[0:0]={a}"),
        ] {
            assert!(read(kind, text).unwrap_err().to_string().contains(text));
        }
    }

    #[test]
    fn damaged_messages_give_rows_or_errors() {
        let mut update = b"U\0\0\0\x01N\0\x06".to_vec();
        for (_, text, _) in VALUES {
            update.extend([b"t", &(text.len() as u32).to_be_bytes()[..], text.as_bytes()].concat());
        }
        let whole = [&(update.len() as u32).to_be_bytes()[..], &update].concat();
        let decoder = decoder(VALUES.map(|it| it.0).to_vec());
        assert_eq!(decoder.changes(&whole).unwrap().num_rows(), 1);
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let refused = (0..20_000).filter(|_| {
            let mut damaged = whole.clone();
            let letters = b"\0\x01\xff09-.: eN";
            damaged[random.random_range(0..whole.len())] =
                letters[random.random_range(0..letters.len())];
            decoder.changes(&damaged).is_err()
        });
        assert!(refused.count() > 10_000);
    }
}
