//! The files of a source, and their lines.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use change_stream::{Error, ErrorKind, Result};
use file_source::{MAX_BLANK_BYTES, is_passed_over, open_text};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::Problem;
use crate::batcher::Place;
use crate::event::{Part, Record};

const LONGEST_LINE: u64 = 256 << 20;
const CHECKSUM_BITS: u32 = 31;

/// The file at `path`, or those in that folder in the order of their names, each with its size.
pub(super) fn list(path: &Path) -> Result<Vec<(PathBuf, u64)>> {
    let read = || {
        if !path.metadata()?.is_dir() {
            return Ok(vec![(path.to_owned(), path.metadata()?.len())]);
        }
        let mut files = Vec::new();
        for entry in path.read_dir()? {
            let entry = entry?;
            if !is_passed_over(&[entry.file_name().to_string_lossy().into_owned()]) {
                let metadata = entry.path().metadata()?;
                if metadata.is_dir() {
                    let name = entry.file_name();
                    return Err(io::Error::other(format!(
                        "it has the folder {name:?}, but may only have files"
                    )));
                }
                files.push((entry.path(), metadata.len()));
            }
        }
        files.sort_by_cached_key(|(path, _)| {
            (in_natural_order(&path.to_string_lossy()), path.clone())
        });
        Ok(files)
    };
    read().map_err(|cause| unreadable(path, &cause))
}

/// So that `9.jsonl` comes before `10.jsonl`.
fn in_natural_order(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let zeros =
        |run: &[u8]| if run[0].is_ascii_digit() { 30_usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', zeros(run)).chain(run.iter().copied())).collect()
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    let kind = if cause.kind() == io::ErrorKind::NotFound {
        ErrorKind::NotFound
    } else {
        ErrorKind::BadData
    };
    Error::new(kind, format!("cannot read {}: {cause}", path.display()))
}

#[derive(Debug, Deserialize)]
pub(super) struct Line<'a> {
    #[serde(borrow)]
    pub(super) topic: Cow<'a, str>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    /// It may not be missing, since `null` deletes a row.
    #[serde(borrow)]
    value: &'a RawValue,
}

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a [u8]) -> Result<Self, Problem> {
        serde_json::from_slice(line).map_err(|cause| {
            format!("it is not an object with a topic, a key and a value: {cause}")
        })
    }

    pub(super) fn record(&self) -> Record<'a> {
        Record {
            key: self.key.map(|it| Part::of_json(it.get())),
            value: Part::of_json(self.value.get()),
        }
    }
}

/// The lines of a file that are not blank.
pub(super) struct Lines {
    pub(super) path: PathBuf,
    input: Box<dyn BufRead + Send>,
    line: Vec<u8>,
    label: Arc<str>,
    number: u64,
    count: u64,
    checksum: crc32fast::Hasher,
}

impl Lines {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let input =
            Box::new(BufReader::new(open_text(&path).map_err(|cause| unreadable(&path, &cause))?));
        Ok(Self {
            label: format!("{} line", path.display()).into(),
            path,
            input,
            line: Vec::new(),
            number: 0,
            count: 0,
            checksum: Default::default(),
        })
    }

    /// Moves to the next line. False at the end.
    pub(super) fn advance(&mut self) -> Result<bool> {
        let mut blank_bytes = 0;
        while blank_bytes < MAX_BLANK_BYTES {
            self.line.clear();
            self.number += 1;
            match (&mut self.input).take(LONGEST_LINE).read_until(b'\n', &mut self.line) {
                Ok(0) => return Ok(false),
                Ok(len) if len as u64 == LONGEST_LINE => {
                    return Err(self.place().error("it is over 256 MiB long"));
                }
                Ok(len) if self.text().is_empty() => blank_bytes += len,
                Ok(_) => {
                    self.count += 1;
                    self.checksum.update(self.line.trim_ascii());
                    return Ok(true);
                }
                Err(cause) => return Err(unreadable(&self.path, &cause)),
            }
        }
        Err(self.place().error("it ends 16 MiB of empty lines; remove them"))
    }

    pub(super) fn text(&self) -> &[u8] {
        self.line.trim_ascii()
    }

    /// Whether the file ends in the midst of this line.
    pub(super) fn is_cut_short(&self) -> bool {
        !self.line.ends_with(b"\n") && serde_json::from_slice::<IgnoredAny>(&self.line).is_err()
    }

    /// On the first line, the file's stream. It goes by content, so that a renamed file is not read again.
    pub(super) fn stream_id(&self) -> String {
        // The tombstones of a key are all alike, so only its name tells a file that starts with one.
        let is_tombstone = Line::parse(self.text())
            .is_ok_and(|it| it.record().value.payload == Part::NULL.payload);
        let name = self.path.file_name().filter(|_| is_tombstone).unwrap_or_default();
        let hash = murmur3::murmur3_x64_128(&mut self.text().chain(name.as_encoded_bytes()), 0);
        format!("debezium-file/{:032x}", hash.unwrap_or_default())
    }

    /// The count of lines so far, and below it a checksum of them.
    pub(super) fn offset(&self) -> u64 {
        self.count << CHECKSUM_BITS
            | u64::from(self.checksum.clone().finalize() >> (32 - CHECKSUM_BITS))
    }

    /// Moves to the line that had this `offset`.
    pub(super) fn skip_to(&mut self, offset: u64) -> Result<()> {
        while self.count < offset >> CHECKSUM_BITS && self.advance()? {}
        match self.offset() == offset {
            true => Ok(()),
            false => Err(self.place().error(
                "the file starts like one that was read before, but differs from it by here",
            )),
        }
    }

    pub(super) fn place(&self) -> Place {
        Place(self.label.clone(), self.number)
    }
}
