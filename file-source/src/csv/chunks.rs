//! A file as chunks of whole records.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    mem,
    path::{Path, PathBuf},
    str,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use memchr::memrchr2;

use super::{
    CsvOption, CsvOptions, MAX_BLANK_BYTES,
    records::{Dialect, count_lines},
};
use crate::{Error, Result};

/// The header and the first row must lie within this many bytes.
const HEAD_SIZE: usize = 1 << 20;
/// Keeps a quote that is never closed from pulling the whole file into memory.
const MAX_RECORD_SIZE: usize = 64 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// How far a [`CsvReader`](crate::CsvReader) has come, in bytes as stored, so before
/// decompression. It runs a few chunks ahead of the batches.
#[derive(Clone, Debug)]
pub struct ReadProgress {
    bytes_read: Arc<AtomicU64>,
    blank_rows: Arc<AtomicU64>,
    total_bytes: u64,
}

impl ReadProgress {
    pub(super) fn of(files: &[PathBuf]) -> Result<Self> {
        let size = |file: &PathBuf| Ok(fs::metadata(file).map_err(Error::io(file))?.len());
        let total_bytes = files.iter().map(size).sum::<Result<u64>>()?;
        Ok(Self { bytes_read: Arc::default(), blank_rows: Arc::default(), total_bytes })
    }

    /// The bytes read so far.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// The rows so far that were passed over because all their fields are empty, such as `,,`.
    pub fn blank_rows(&self) -> u64 {
        self.blank_rows.load(Ordering::Relaxed)
    }

    pub(super) fn count_blank_rows(&self, count: u64) {
        self.blank_rows.fetch_add(count, Ordering::Relaxed);
    }

    /// The size of all the files.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }
}

struct CountedFile {
    file: File,
    progress: ReadProgress,
}

impl Read for CountedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.progress.bytes_read.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

/// Whole records, not yet checked to be text.
pub(super) struct Chunk {
    bytes: Vec<u8>,
    is_transcoded: bool,
    pub(super) first_line: u64,
    /// At least the number of records.
    pub(super) line_count: usize,
}

impl Chunk {
    pub(super) fn text(&self, path: &Path) -> Result<&str> {
        let (offset, reason) = match str::from_utf8(&self.bytes) {
            Err(error) => (error.valid_up_to(), "the text is not UTF-8; give the file's encoding"),
            // The decoder puts this character in place of what it cannot read.
            Ok(text) => match self.is_transcoded.then(|| text.find('\u{fffd}')).flatten() {
                Some(offset) => (offset, "the text is not in the given encoding; give another"),
                None => return Ok(text),
            },
        };
        let line = self.first_line + count_lines(&self.bytes[..offset]);
        Err(Error::layout(path, line, reason, Some(CsvOption::Encoding)))
    }
}

pub(super) struct ChunkReader {
    path: PathBuf,
    reader: Box<dyn Read + Send>,
    is_transcoded: bool,
    is_exhausted: bool,
    chunk_size: usize,
    /// Read but not handed out. It starts at a record, on `line`.
    pending: Vec<u8>,
    line: u64,
    /// The size of the last chunks that held nothing but white space.
    blank_bytes: usize,
}

impl ChunkReader {
    pub(super) fn open(path: &Path, options: &CsvOptions, progress: ReadProgress) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        let mut stored = BufReader::with_capacity(64 << 10, CountedFile { file, progress });
        let is_gzip = stored.fill_buf().map_err(Error::io(path))?.starts_with(GZIP_MAGIC);
        let bytes: Box<dyn Read + Send> =
            if is_gzip { Box::new(MultiGzDecoder::new(stored)) } else { Box::new(stored) };

        let encoding = options.encoding.filter(|&encoding| encoding != UTF_8);
        let reader = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .utf8_passthru(encoding.is_none())
            .bom_override(true)
            .strip_bom(true)
            .build(bytes);
        Ok(Self {
            path: path.to_owned(),
            reader: Box::new(reader),
            is_transcoded: encoding.is_some(),
            is_exhausted: false,
            chunk_size: options.chunk_size,
            pending: Vec::new(),
            line: 1,
            blank_bytes: 0,
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// A copy of the first lines, which stay to be read.
    pub(super) fn head(&mut self) -> Result<Chunk> {
        self.fill(HEAD_SIZE)?;
        let end = if self.is_exhausted {
            self.pending.len()
        } else {
            let reason = "no line ends in the first MiB; check that this is a CSV file";
            memrchr2(b'\n', b'\r', &self.pending)
                .ok_or_else(|| Error::layout(&self.path, self.line, reason, None))?
        };
        Ok(self.chunk(self.pending[..end].to_vec()))
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }

    /// Drops this many bytes of the head.
    pub(super) fn skip(&mut self, length: usize) {
        self.line += count_lines(&self.pending[..length]);
        self.pending.drain(..length);
    }

    pub(super) fn next_chunk(&mut self, dialect: Dialect) -> Result<Option<Chunk>> {
        let mut size = self.chunk_size;
        let end = loop {
            self.fill(size)?;
            if self.pending.len() < size {
                break self.pending.len();
            }
            if let Some(end) = dialect.last_record_end(&self.pending[..size]) {
                break end;
            }
            if size >= MAX_RECORD_SIZE {
                let reason = "the row is longer than 64 MiB; look for a quote that is not closed";
                return Err(Error::layout(&self.path, self.line, reason, None));
            }
            size = (size * 2).min(MAX_RECORD_SIZE);
        };
        if end == 0 {
            return Ok(None);
        }

        let is_blank = self.pending[..end].trim_ascii_start().is_empty();
        self.blank_bytes = if is_blank { self.blank_bytes + end } else { 0 };
        if self.blank_bytes >= MAX_BLANK_BYTES {
            let reason = "there are 16 MiB of empty lines in a row; remove them";
            return Err(Error::layout(&self.path, self.line, reason, None));
        }
        let mut rest = Vec::with_capacity(if self.is_exhausted { 0 } else { self.chunk_size });
        rest.extend_from_slice(&self.pending[end..]);
        self.pending.truncate(end);
        let bytes = mem::replace(&mut self.pending, rest);
        let chunk = self.chunk(bytes);
        self.line += chunk.line_count as u64 - 1;
        Ok(Some(chunk))
    }

    fn chunk(&self, bytes: Vec<u8>) -> Chunk {
        let line_count = count_lines(&bytes) as usize + 1;
        Chunk { bytes, is_transcoded: self.is_transcoded, first_line: self.line, line_count }
    }

    /// Reads until `size` bytes are pending or the file ends.
    fn fill(&mut self, size: usize) -> Result<()> {
        let missing = size.saturating_sub(self.pending.len());
        if missing > 0 && !self.is_exhausted {
            self.pending.reserve_exact(missing);
            let count = (&mut self.reader).take(missing as u64).read_to_end(&mut self.pending);
            self.is_exhausted = count.map_err(Error::io(&self.path))? < missing;
        }
        Ok(())
    }
}
