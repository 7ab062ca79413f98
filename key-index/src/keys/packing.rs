//! Keys that fit in two words without loss: those of up to 16 bytes, and UUIDs in text.

use uuid::Uuid;
use uuid::fmt::Hyphenated;

/// Up to 15 bytes, with the length in the last.
const SHORT: u8 = 1;
const SIXTEEN_BYTES: u8 = 2;
const LOWER_CASE_UUID: u8 = 4;
const UPPER_CASE_UUID: u8 = 8;

/// Two keys are equal if their words are, and they have a form in common.
#[derive(Debug, Clone, Copy)]
pub(super) struct Packing {
    pub(super) high: u64,
    pub(super) low: u64,
    /// A bit for each way of spelling the words that gives the key. A UUID of digits alone has two.
    pub(super) forms: u8,
}

impl Packing {
    pub(super) fn of(key: &[u8]) -> Option<Self> {
        let mut bytes = [0; 16];
        let forms = match key.len() {
            len @ ..16 => {
                bytes[..len].copy_from_slice(key);
                bytes[15] = len as u8;
                SHORT
            }
            16 => {
                bytes.copy_from_slice(key);
                SIXTEEN_BYTES
            }
            Hyphenated::LENGTH => {
                bytes = Uuid::try_parse_ascii(key).ok()?.into_bytes();
                let unless = |is_ruled_out: bool, form: u8| u8::from(!is_ruled_out) * form;
                key.iter().fold(LOWER_CASE_UUID | UPPER_CASE_UUID, |forms, byte| {
                    forms
                        & (unless(byte.is_ascii_uppercase(), LOWER_CASE_UUID)
                            | unless(byte.is_ascii_lowercase(), UPPER_CASE_UUID))
                })
            }
            _ => return None,
        };
        let words = u128::from_be_bytes(bytes);
        Some(Self { high: (words >> 64) as u64, low: words as u64, forms })
    }
}
