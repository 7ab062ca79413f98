//! Text files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::MAX_BLANK_BYTES;

const MAX_TEXT_BYTES: u64 = i32::MAX as u64;

/// The bytes of a text file, plain or gzip, as UTF-8 if a byte-order mark names another encoding.
pub fn open_text(path: &Path) -> io::Result<impl Read + Send + use<>> {
    let mut bytes: Box<dyn Read + Send> = Box::new(File::open(path)?);
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        bytes = Box::new(MultiGzDecoder::new(bytes));
    }
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// The whole of a file, plain or gzip, in UTF-8 or as its byte-order mark says.
pub fn read_text(path: &Path) -> io::Result<String> {
    let (mut decoded, stored_bytes) = (open_text(path)?, path.metadata()?.len());
    let mut text = Vec::new();
    // In blocks, so that a small gzip file of nothing is refused before it fills the memory.
    while stored_bytes.max(text.len() as u64) <= MAX_TEXT_BYTES {
        let count = (&mut decoded).take(MAX_BLANK_BYTES as u64).read_to_end(&mut text)?;
        if count < MAX_BLANK_BYTES {
            return String::from_utf8(text).map_err(|_| io::Error::other("the text is not UTF-8"));
        }
        if text[text.len() - count..].trim_ascii_start().is_empty() {
            return Err(io::Error::other("it has 16 MiB of empty lines in a row; remove them"));
        }
    }
    Err(io::Error::other("the file is over 2 GiB; split it"))
}
