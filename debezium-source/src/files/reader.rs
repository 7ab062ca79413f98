//! Reads one table's events from the files, a batch at a time.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use change_stream::{Batch, Offsets, OnBadRecord, Result};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::lines::{Line, Lines, list};
use crate::batcher::Batcher;
use crate::decoder::Refusal;
use crate::source::{Medium, Reader};
use crate::topics::Topic;

const LISTING_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, Clone)]
pub(super) struct Files {
    pub(super) path: PathBuf,
    /// Whether this table is the one to set aside lines that name no topic.
    pub(super) keeps_topicless_lines: bool,
}

struct FileReader {
    files: Files,
    topic: String,
    batcher: Batcher,
    offsets: Offsets,
    /// Of each file, when it was last read.
    sizes: HashMap<PathBuf, u64>,
    waiting: VecDeque<(PathBuf, u64)>,
    file: Option<OpenFile>,
}

struct OpenFile {
    lines: Lines,
    size: u64,
    stream_id: String,
    /// Whether its line is yet to be taken.
    has_line: bool,
}

impl Medium for Files {
    fn open(&self, topic: &Topic, offsets: Offsets, batcher: Batcher) -> Result<Box<dyn Reader>> {
        let (files, topic, (sizes, waiting, file)) =
            (self.clone(), topic.name.clone(), Default::default());
        Ok(Box::new(FileReader { files, topic, batcher, offsets, sizes, waiting, file }))
    }
}

impl Reader for FileReader {
    /// Looks for files that are new or have grown.
    fn look(&mut self) -> Result<()> {
        let (files, sizes) = (list(&self.files.path)?, &mut self.sizes);
        *sizes =
            files.iter().filter(|(path, size)| sizes.get(path) == Some(size)).cloned().collect();
        self.waiting = files.into_iter().filter(|(path, _)| !sizes.contains_key(path)).collect();
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        while !self.batcher.run.stop.is_cancelled() {
            let Some(mut file) = self.next_line()? else { break };
            file.has_line = !self.take(&file)?;
            if self.file.insert(file).has_line {
                break;
            }
        }
        self.batcher.finish()
    }

    fn pause(&self) -> Option<BoxFuture<'static, ()>> {
        Some(tokio::time::sleep(LISTING_PAUSE).boxed())
    }
}

impl FileReader {
    /// The file that has the next line, which is read but not taken.
    fn next_line(&mut self) -> Result<Option<OpenFile>> {
        loop {
            let Some(mut file) = self.file.take() else {
                let Some((path, size)) = self.waiting.pop_front() else { return Ok(None) };
                self.file = Some(self.open(path, size)?);
                continue;
            };
            let may_grow = self.batcher.run.is_continuous() && self.waiting.is_empty();
            if (file.has_line || file.lines.advance()?) && !(may_grow && file.lines.is_cut_short())
            {
                return Ok(Some(file));
            }
            self.sizes.insert(file.lines.path, file.size);
        }
    }

    fn open(&self, path: PathBuf, size: u64) -> Result<OpenFile> {
        let mut lines = Lines::open(path)?;
        let (has_line, stream_id) = (lines.advance()?, lines.stream_id());
        let offset = self.offsets.get(&stream_id);
        offset.map(|offset| lines.skip_to(offset)).transpose()?;
        Ok(OpenFile { lines, size, stream_id, has_line: has_line && offset.is_none() })
    }

    /// False if the batch must end before this line.
    fn take(&mut self, OpenFile { lines, stream_id, .. }: &OpenFile) -> Result<bool> {
        let sets_aside = self.batcher.run.on_bad_record == OnBadRecord::DeadLetter;
        let record = match Line::parse(lines.text()) {
            Ok(line) if line.topic != self.topic => return Ok(true),
            Ok(line) => Ok(line.record()),
            Err(_) if lines.is_cut_short() => {
                Err(Refusal::Fatal("the file ends in the midst of it".into()))
            }
            Err(_) if sets_aside && !self.files.keeps_topicless_lines => return Ok(true),
            Err(problem) => Err(Refusal::Bad(problem)),
        };
        let is_taken = self
            .batcher
            .offer(record, lines.place(), |it| it.with_part("line", Some(lines.text())))?;
        if is_taken {
            self.offsets.extend([(stream_id, lines.offset())]);
            self.batcher.reach(stream_id, lines.offset());
        }
        Ok(is_taken)
    }
}
