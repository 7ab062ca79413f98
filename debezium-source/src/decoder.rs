//! One table's events as batches of changes.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use change_stream::{ChangeBuilder, OnSchemaChange, Result, Target, Value, mark_whole, same_name};
use serde_json::value::RawValue;

use crate::Problem;
use crate::event::{Envelope, Object, Record};
use crate::reading::Form;
use crate::shape::{Shape, expected_columns, present_name};

#[derive(Debug, Clone)]
pub(crate) enum Refusal {
    /// The changes so far must be taken before this record, which has other columns.
    BatchEnds,
    /// This record cannot be read.
    Bad(Problem),
    /// What is wrong goes beyond this record, so it is not to be set aside.
    Fatal(Problem),
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self::Bad(problem)
    }
}

/// `P` says where a record is.
#[derive(Debug)]
pub(crate) struct Decoder<P> {
    target: Target,
    key: Vec<String>,
    forms: Vec<(String, Form)>,
    on_schema_change: OnSchemaChange,
    /// The table's columns that the source has had until now.
    expected: BTreeSet<String>,
    /// When the newest event so far happened, and whether the one at hand is older.
    newest_millis: i64,
    is_late: bool,
    /// Whether the shape has all the columns that the source has now.
    is_whole: bool,
    shape: Option<Shape>,
    builder: ChangeBuilder,
    places: Vec<P>,
    held: Option<HeldDelete<P>>,
}

/// A delete waits for the next event, which may show it to be the first half of a change of key.
#[derive(Debug)]
struct HeldDelete<P> {
    row: Vec<Value<'static>>,
    key: String,
    lsn: Option<serde_json::Value>,
    place: P,
}

impl<P> Decoder<P> {
    pub(crate) fn new(
        target: Target,
        key: Vec<String>,
        forms: Vec<(String, Form)>,
        on_schema_change: OnSchemaChange,
    ) -> Self {
        Self {
            expected: expected_columns(&target),
            target,
            key,
            forms,
            on_schema_change,
            newest_millis: i64::MIN,
            is_late: false,
            is_whole: false,
            shape: None,
            builder: ChangeBuilder::new(Default::default(), &[]),
            places: Vec::new(),
            held: None,
        }
    }

    /// Whether `record` may belong with the last, so that a batch should not end between them.
    pub(crate) fn is_continued_by(&self, record: &Record) -> bool {
        self.held.as_ref().is_some_and(|held| match record.envelope() {
            Ok(Some(envelope)) => envelope.op == "c",
            Ok(None) => record.key().is_ok_and(|key| key.is_some_and(|it| spelt(&it) == held.key)),
            Err(_) => false,
        })
    }

    pub(crate) fn push(&mut self, record: &Record, place: P) -> Result<(), Refusal> {
        let Some(envelope) = record.envelope()? else { return self.push_tombstone(record, place) };
        let millis = envelope.source.ts_ms.unwrap_or(self.newest_millis);
        (self.is_late, self.newest_millis) =
            (millis < self.newest_millis, millis.max(self.newest_millis));
        match (envelope.op.as_str(), &envelope.after) {
            ("c" | "u" | "r", Some(after)) => self.push_upsert(record, &envelope, after, place),
            ("d", _) => {
                let key = self.key_of(record)?;
                let before = envelope.before.clone().unwrap_or_default();
                self.push_delete(record, key, before, Some(&envelope), place)
            }
            ("t", _) => {
                self.release();
                if self.shape.is_none()
                    && let Some(schema) = envelope.schema
                {
                    // With its columns, it lands in one commit with the rows that follow it.
                    let key = self.key.iter().map(|it| (it.clone(), RawValue::NULL)).collect();
                    self.shape_for(Some(schema), &Object::new(), &key, true)?;
                }
                self.builder.truncate();
                self.places.push(place);
                Ok(())
            }
            ("c" | "u" | "r", None) => Err(Refusal::Bad("it has no `after`".into())),
            (op, _) => Err(Refusal::Bad(format!("its op is `{op:.20}`, not c, u, d, r or t"))),
        }
    }

    fn key_of<'a>(&self, record: &Record<'a>) -> Result<Object<'a>, Refusal> {
        let key = record.key()?.ok_or_else(|| "it has no key".to_owned())?;
        let mut names: Vec<_> = key.keys().map(|it| present_name(&self.target, it)).collect();
        names.retain(|name| {
            !self.key.iter().any(|it| same_name(present_name(&self.target, it), name))
        });
        match names.is_empty() && key.len() == self.key.len() {
            true => Ok(key),
            false => Err(Refusal::Fatal(format!("its key is not [{}]", self.key.join(", ")))),
        }
    }

    fn push_upsert(
        &mut self,
        record: &Record,
        envelope: &Envelope,
        after: &Object,
        place: P,
    ) -> Result<(), Refusal> {
        let key = self.key_of(record)?;
        let row = self.shape_for(envelope.schema, after, &key, true)?.read(after, |_| true)?;
        // Only the deleted row has the values that the insert leaves out.
        let needs_old_row = envelope.op == "c" && row.contains(&Value::Unchanged);
        let moved = self
            .held
            .take_if(|it| needs_old_row && it.lsn.is_some() && it.lsn == envelope.source.lsn);
        self.release();
        self.builder.upsert(&row, moved.as_ref().map(|it| &it.row[..]));
        self.places.push(place);
        Ok(())
    }

    /// A compacted topic may have kept the tombstone and lost the delete before it.
    fn push_tombstone(&mut self, record: &Record, place: P) -> Result<(), Refusal> {
        let key = self.key_of(record)?;
        match self.held.as_ref().is_some_and(|it| it.key == spelt(&key)) {
            true => Ok(()),
            false => self.push_delete(record, key, Object::new(), None, place),
        }
    }

    fn push_delete<'a>(
        &mut self,
        record: &Record,
        key: Object<'a>,
        mut before: Object<'a>,
        envelope: Option<&Envelope>,
        place: P,
    ) -> Result<(), Refusal> {
        let sequence = self.target.sequence_columns.clone();
        let is_wanted =
            |name: &String| key.contains_key(name) || sequence.iter().any(|it| same_name(it, name));
        before.extend(key.clone());
        let (schema, is_whole) = (envelope.and_then(|it| it.schema), before.len() > key.len());
        let shape = match &self.shape {
            Some(shape)
                if schema.is_none()
                    && !is_whole
                    && key.keys().all(|it| shape.names().any(|own| own == it)) =>
            {
                shape
            }
            _ if schema.is_none() && !is_whole => {
                self.shape_for(record.key_schema(), &before, &key, false)?
            }
            _ => self.shape_for(schema, &before, &key, true)?,
        };
        let row = shape.read(&before, is_wanted)?;
        self.release();
        let lsn = envelope.and_then(|it| it.source.lsn.clone());
        self.held = Some(HeldDelete { row, key: spelt(&key), lsn, place });
        Ok(())
    }

    fn release(&mut self) {
        if let Some(delete) = self.held.take() {
            self.builder.delete(&delete.row);
            self.places.push(delete.place);
        }
    }

    fn shape_for(
        &mut self,
        schema: Option<&str>,
        row: &Object,
        key: &Object,
        is_whole: bool,
    ) -> Result<&Shape, Refusal> {
        let shape = match self.shape.take_if(|it| it.fits(schema, row)) {
            Some(shape) => shape,
            None if self.shape.is_some() || !self.builder.is_empty() => {
                return Err(Refusal::BatchEnds);
            }
            None => self.new_shape(schema, row, key, is_whole).map_err(Refusal::Fatal)?,
        };
        Ok(self.shape.insert(shape))
    }

    fn new_shape(
        &mut self,
        schema: Option<&str>,
        row: &Object,
        key: &Object,
        is_whole: bool,
    ) -> Result<Shape, Problem> {
        let mut shape = match schema {
            Some(schema) => Shape::of_schema(schema)?,
            None => Shape::of_row(row, &self.target, &self.forms)?,
        };
        self.is_whole = false;
        if is_whole {
            let present = |name: &str| present_name(&self.target, name).to_lowercase();
            let names: BTreeSet<_> = shape.names().map(|it| present(it)).collect();
            // An event from another partition, or one that is sent again, may predate a column.
            let gone = self.expected.difference(&names).next();
            let is_outdated = self.is_late && gone.is_some();
            if let Some(gone) =
                gone.filter(|_| !is_outdated && self.on_schema_change == OnSchemaChange::Stop)
            {
                return Err(format!(
                    "the column `{gone}` is gone; `alter` the table, or follow changes to the schema"
                ));
            }
            shape.set_initial_values(|name| !self.expected.contains(&present(name)))?;
            if !is_outdated {
                (self.expected, self.is_whole) = (names, shape.has_schema());
            }
        }
        self.builder = shape.builder(&Vec::from_iter(key.keys().cloned()))?;
        Ok(shape)
    }

    /// The changes so far, and where each came from.
    pub(crate) fn finish(&mut self) -> Result<(RecordBatch, Vec<P>)> {
        self.release();
        let rows = self.builder.finish()?;
        // The next event makes its shape anew, without the initial values that this batch has given.
        let is_whole = self.shape.take().is_some() && self.is_whole;
        self.builder = ChangeBuilder::new(Default::default(), &[]);
        Ok((if is_whole { mark_whole(rows) } else { rows }, std::mem::take(&mut self.places)))
    }
}

fn spelt(key: &Object) -> String {
    key.values().map(|it| it.get()).collect::<Vec<_>>().join(",")
}
