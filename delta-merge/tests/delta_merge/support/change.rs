//! Changes in a short notation.
//!
//! `U(1,a,Mon)@5` updates key 1 to the value `a` and the day `Mon`, with sequence value 5. `_` or
//! nothing is NULL, `=` leaves the value unchanged, and `U(1>2,a)` moves key 1 to key 2.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, ListBuilder, RecordBatch, StringArray, StringBuilder, StructArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field};

#[derive(Debug, Clone, Default)]
pub(crate) struct Change {
    pub(crate) op: char,
    pub(crate) id: Option<i64>,
    pub(crate) previous_id: Option<i64>,
    pub(crate) value: Option<String>,
    pub(crate) day: Option<String>,
    pub(crate) seq: Option<i64>,
}

impl Change {
    pub(crate) fn keeps_value(&self) -> bool {
        self.value.as_deref() == Some("=")
    }
}

pub(crate) fn parse(text: &str) -> Vec<Change> {
    let parse_one = |word: &str| {
        let (inside, seq) = word[2..].split_once(')').unwrap();
        let mut fields = inside.split(',').map(|field| (field != "_").then(|| field.to_owned()));
        let key = fields.next().flatten().unwrap_or_default();
        let (previous_id, id) = key.split_once('>').unwrap_or(("", &key));
        Change {
            op: word.chars().next().unwrap(),
            id: id.parse().ok(),
            previous_id: previous_id.parse().ok(),
            value: fields.next().flatten(),
            day: fields.next().flatten(),
            seq: seq.trim_start_matches('@').parse().ok(),
        }
    };
    text.split_whitespace().map(parse_one).collect()
}

pub(crate) fn changes(text: &str) -> RecordBatch {
    batch(&parse(text))
}

/// Inserts of `ids`, each with the value `v`.
pub(crate) fn inserts(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    let insert =
        |id| Change { op: 'I', id: Some(id), value: Some("v".into()), ..Change::default() };
    batch(&ids.into_iter().map(insert).collect::<Vec<_>>())
}

pub(crate) fn batch(changes: &[Change]) -> RecordBatch {
    let numbers = |of: fn(&Change) -> Option<i64>| {
        Arc::new(Int64Array::from_iter(changes.iter().map(of))) as ArrayRef
    };
    let texts = |of: fn(&Change) -> Option<&str>| {
        Arc::new(StringArray::from_iter(changes.iter().map(of))) as ArrayRef
    };
    let previous = StructArray::new(
        vec![Field::new("id", DataType::Int64, true)].into(),
        vec![numbers(|change| change.previous_id)],
        Some(NullBuffer::from_iter(changes.iter().map(|change| change.previous_id.is_some()))),
    );
    let mut unchanged = ListBuilder::new(StringBuilder::new());
    unchanged.extend(changes.iter().map(|change| change.keeps_value().then_some([Some("value")])));
    let operations = texts(|change| match change.op {
        'I' => Some("INSERT"),
        'U' => Some("update"),
        'D' => Some("d"),
        'R' => Some("SNAPSHOT"),
        'T' => Some("TRUNCATE"),
        _ => Some("UPSET"),
    });
    RecordBatch::try_from_iter_with_nullable([
        ("id", numbers(|change| change.id), true),
        ("value", texts(|change| change.value.as_deref().filter(|_| !change.keeps_value())), true),
        ("day", texts(|change| change.day.as_deref()), true),
        ("seq", numbers(|change| change.seq), true),
        ("op", operations, true),
        ("previous", Arc::new(previous), true),
        ("unchanged", Arc::new(unchanged.finish()), true),
    ])
    .unwrap()
}
