//! Gathers one table's records into batches, wherever they come from.

use std::fmt;
use std::sync::Arc;

use change_stream::{Batch, DeadLetter, Error, ErrorKind, Offsets, OnBadRecord, Result, Run};

use crate::decoder::{Decoder, Refusal};
use crate::event::Record;

const BATCH_BYTES: usize = 64 << 20;

/// Where a record is, such as `events.jsonl line` and `7`.
#[derive(Debug, Clone)]
pub(crate) struct Place(pub(crate) Arc<str>, pub(crate) u64);

pub(crate) struct Batcher {
    pub(crate) run: Run,
    decoder: Decoder<Place>,
    /// What the batch brings its streams to.
    reached: Offsets,
    has_records: bool,
    bytes: usize,
    is_urgent: bool,
}

impl Batcher {
    pub(crate) fn new(run: Run, decoder: Decoder<Place>) -> Self {
        let reached = Offsets::default();
        Self { run, decoder, reached, has_records: false, bytes: 0, is_urgent: false }
    }

    /// False if the batch must end first, so that the record is to be offered again. A record that
    /// fails the run does so only after the changes before it. `with_parts` adds it to a dead letter.
    pub(crate) fn offer(
        &mut self,
        record: Result<Record, Refusal>,
        place: Place,
        with_parts: impl FnOnce(DeadLetter) -> DeadLetter,
    ) -> Result<bool> {
        let most_bytes = self.run.buffer_bytes.map_or(BATCH_BYTES, |it| (it / 4).min(BATCH_BYTES));
        let is_continued = || record.as_ref().is_ok_and(|it| self.decoder.is_continued_by(it));
        if self.bytes > most_bytes && !is_continued() {
            return Ok(false);
        }
        let pushed = record.and_then(|it| self.decoder.push(&it, place.clone()).map(|()| it.len()));
        self.bytes += match pushed {
            Ok(bytes) => bytes,
            Err(Refusal::Bad(cause)) if self.run.on_bad_record == OnBadRecord::DeadLetter => {
                let letter = with_parts(DeadLetter::new(place.to_string(), cause));
                let parts = letter.record.iter().filter_map(|it| Some(it.1.as_ref()?.len()));
                let bytes = parts.sum::<usize>() + letter.place.len() + letter.cause.len();
                self.run.set_aside(letter)?;
                bytes
            }
            Err(Refusal::Bad(problem) | Refusal::Fatal(problem)) if !self.has_records => {
                return Err(place.error(&problem));
            }
            // What follows may stop the job, so this batch is not to wait for it.
            Err(_) => {
                self.is_urgent = true;
                return Ok(false);
            }
        };
        self.has_records = true;
        Ok(true)
    }

    pub(crate) fn reach(&mut self, stream: &str, offset: u64) {
        self.reached.extend([(stream, offset)]);
    }

    /// `None` if no stream has moved, or the run is stopped.
    pub(crate) fn finish(&mut self) -> Result<Option<Batch>> {
        let (reached, is_urgent) = (std::mem::take(&mut self.reached), self.is_urgent);
        (self.has_records, self.bytes, self.is_urgent) = (false, 0, false);
        if reached.is_empty() || self.run.stop.is_cancelled() {
            return Ok(None);
        }
        let (rows, places) = self.decoder.finish()?;
        let batch = Batch::new(rows).with_attachment(places).with_urgency(is_urgent);
        Ok(Some(reached.iter().fold(batch, |it, (stream, offset)| it.with_offset(stream, offset))))
    }
}

impl Place {
    pub(crate) fn error(&self, problem: &str) -> Error {
        Error::new(ErrorKind::BadData, format!("{self}: {problem}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0, self.1)
    }
}
