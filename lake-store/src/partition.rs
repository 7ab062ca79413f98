//! The folders of partitions.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// File systems allow 255 bytes in a name.
const MAX_NAME_BYTES: usize = 200;

/// A name such as `day=Mon`, which is one harmless folder whatever the two hold. A long one is cut,
/// as readers take values from a table's metadata and not from its folders.
pub fn partition_folder(column: &str, value: &[u8]) -> String {
    let mut name = format!(
        "{}={}",
        percent_encode(column.as_bytes(), ESCAPED),
        percent_encode(value, ESCAPED)
    );
    name.truncate(MAX_NAME_BYTES);
    // An escape is not cut in two.
    name.truncate(name.rfind('%').filter(|at| at + 3 > name.len()).unwrap_or(name.len()));
    name
}
