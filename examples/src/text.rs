//! Text files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// The whole of a file, plain or gzip, in UTF-8 or as its byte-order mark says.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes: Box<dyn Read> = Box::new(File::open(path)?);
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        bytes = Box::new(MultiGzDecoder::new(bytes));
    }
    io::read_to_string(
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes),
    )
}
