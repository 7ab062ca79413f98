//! Reads one table's events from the files, a batch at a time.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use change_stream::{Batch, Offsets, OnBadRecord, Result, Run};

use crate::decoder::{Decoder, Refusal};
use crate::event::Record;
use crate::lines::{Lines, list};

const BATCH_BYTES: usize = 64 << 20;

/// A file and a line in it.
pub(crate) type Place = (Arc<PathBuf>, u64);

pub(crate) struct Reader {
    pub(crate) path: PathBuf,
    pub(crate) topic: String,
    pub(crate) run: Run,
    pub(crate) decoder: Decoder<Place>,
    /// Whether this table is the one to set aside lines that name no topic.
    pub(crate) takes_strays: bool,
    pub(crate) dead_letters: Arc<AtomicU64>,
    pub(crate) offsets: Offsets,
    pub(crate) progress: Progress,
}

#[derive(Default)]
pub(crate) struct Progress {
    /// Of each file, when it was last read.
    sizes: HashMap<PathBuf, u64>,
    waiting: VecDeque<(PathBuf, u64)>,
    file: Option<OpenFile>,
    /// What the next batch brings the files to.
    reached: Offsets,
}

struct OpenFile {
    lines: Lines,
    path: Arc<PathBuf>,
    size: u64,
    stream_id: String,
    /// Whether its line is yet to be taken.
    has_line: bool,
}

impl Reader {
    /// Looks for files that are new or have grown.
    pub(crate) fn look(&mut self) -> Result<()> {
        let (files, Progress { sizes, waiting, .. }) = (list(&self.path)?, &mut self.progress);
        *sizes =
            files.iter().filter(|(path, size)| sizes.get(path) == Some(size)).cloned().collect();
        *waiting = files.into_iter().filter(|(path, _)| !sizes.contains_key(path)).collect();
        Ok(())
    }

    /// `None` once the files that were found have no more. A failure comes after the changes before it.
    pub(crate) fn next_batch(&mut self) -> Result<Option<Batch>> {
        let (most_bytes, mut bytes) =
            (self.run.buffer_bytes.map_or(BATCH_BYTES, |it| (it / 4).min(BATCH_BYTES)), 0);
        let mut is_urgent = false;
        while (bytes < most_bytes || self.decoder.is_amid_change()) && !self.run.stop.is_cancelled()
        {
            let Some(mut file) = self.next_line()? else { break };
            let outcome = self.take(&file);
            file.has_line = outcome.is_err();
            let lines = &self.progress.file.insert(file).lines;
            match outcome {
                Ok(taken_bytes) => bytes += taken_bytes,
                Err(Refusal::Bad(problem) | Refusal::Lasting(problem))
                    if self.progress.reached.is_empty() =>
                {
                    return Err(lines.error(&problem));
                }
                // What follows may stop the job, so this batch is not to wait for it.
                Err(_) => {
                    is_urgent = true;
                    break;
                }
            }
        }
        let reached = std::mem::take(&mut self.progress.reached);
        if reached.is_empty() || self.run.stop.is_cancelled() {
            return Ok(None);
        }
        let (rows, places) = self.decoder.finish()?;
        let batch = Batch::new(rows).with_attachment(places).with_urgency(is_urgent);
        Ok(Some(
            reached.iter().fold(batch, |batch, (stream, offset)| batch.with_offset(stream, offset)),
        ))
    }

    /// The file that has the next line, which is read but not taken.
    fn next_line(&mut self) -> Result<Option<OpenFile>> {
        loop {
            let Some(mut file) = self.progress.file.take() else {
                let Some((path, size)) = self.progress.waiting.pop_front() else { return Ok(None) };
                self.progress.file = Some(self.open(path, size)?);
                continue;
            };
            if !(file.has_line || file.lines.advance()?) {
                self.progress.sizes.insert(file.lines.path, file.size);
            } else if self.run.is_continuous()
                && file.lines.is_cut_short()
                && self.progress.waiting.is_empty()
            {
                // The last file may still be written to.
                self.progress.sizes.insert(file.lines.path, file.size);
            } else {
                return Ok(Some(file));
            }
        }
    }

    fn open(&self, path: PathBuf, size: u64) -> Result<OpenFile> {
        let mut lines = Lines::open(path.clone())?;
        let (has_line, stream_id) = (lines.advance()?, lines.stream_id());
        let offset = self.offsets.get(&stream_id);
        offset.map(|offset| lines.skip_to(offset)).transpose()?;
        Ok(OpenFile {
            lines,
            path: path.into(),
            size,
            stream_id,
            has_line: has_line && offset.is_none(),
        })
    }

    /// The size of the line if it is this table's, and else zero.
    fn take(&mut self, file: &OpenFile) -> Result<usize, Refusal> {
        let (lines, sets_aside) = (&file.lines, self.run.on_bad_record == OnBadRecord::DeadLetter);
        let outcome = match Record::parse(lines.text()) {
            Ok(record) if record.topic != self.topic => return Ok(0),
            Ok(record) => self.decoder.push(&record, (file.path.clone(), lines.number)),
            Err(_) if lines.is_cut_short() => {
                Err(Refusal::Lasting("the file ends in the midst of it".into()))
            }
            Err(_) if sets_aside && !self.takes_strays => return Ok(0),
            Err(problem) => Err(Refusal::Bad(problem)),
        };
        match outcome {
            Err(Refusal::Bad(cause)) if sets_aside => {
                set_aside(&self.run.name, &lines.place(), &cause);
                self.dead_letters.fetch_add(1, Ordering::Relaxed);
            }
            other => other?,
        }
        for offsets in [&mut self.offsets, &mut self.progress.reached] {
            offsets.extend([(&file.stream_id, lines.offset())]);
        }
        Ok(lines.text().len())
    }
}

/// The record stays in its file, so the log need only say where.
pub(crate) fn set_aside(table: &str, place: &str, cause: &str) {
    tracing::warn!(table, place, cause, "set a record aside as a dead letter");
}
