//! The parts of a message.

use std::fmt;
use std::str::FromStr;

use change_stream::{Error, Result};

use crate::error::malformed;

/// A position in the WAL.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lsn(pub(crate) u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
        let position =
            text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
        position.map(Self).ok_or_else(|| malformed("position"))
    }
}

/// The bytes that are yet to be read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| malformed("message"))
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| malformed("message"))
    }

    pub(crate) fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub(crate) fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub(crate) fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub(crate) fn lsn(&mut self) -> Result<Lsn> {
        self.array().map(u64::from_be_bytes).map(Lsn)
    }

    /// Bytes after their length. `None` for NULL.
    pub(crate) fn counted(&mut self) -> Result<Option<&'a [u8]>> {
        match self.u32()? {
            u32::MAX => Ok(None),
            len => self.take(len as usize).map(Some),
        }
    }

    /// Text up to a zero byte.
    pub(crate) fn name(&mut self) -> Result<&'a str> {
        let len = self.0.iter().position(|&byte| byte == 0).ok_or_else(|| malformed("name"))?;
        str::from_utf8(&self.take(len + 1)?[..len]).map_err(|_| malformed("name"))
    }
}
