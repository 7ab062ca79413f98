//! Records that were set aside, and the files in which a table keeps them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lake_store::ErrorKind;
use serde_json::{Value, json};

use crate::{Error, Result};

/// What to do with a record that cannot be decoded or applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnBadRecord {
    /// Stop with an error. The record stays with its source.
    #[default]
    Fail,
    /// Set it aside with its cause, and go on. If the source has no place for it, the table keeps it.
    DeadLetter,
}

/// A record that cannot be decoded, or that the table rejects.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct DeadLetter {
    /// Where the source had it.
    pub place: String,
    /// What is wrong with it.
    pub cause: String,
    /// Its parts by name, such as its columns. `None` is NULL.
    pub record: Vec<(String, Option<Vec<u8>>)>,
}

impl DeadLetter {
    /// The folder within a table that has their files.
    pub const FOLDER: &str = "_dead_letters";

    /// One without any of the record's parts yet.
    pub fn new(place: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { place: place.into(), cause: cause.into(), record: Vec::new() }
    }

    /// Adds a part of the record.
    #[must_use]
    pub fn with_part(mut self, name: &str, content: Option<impl Into<Vec<u8>>>) -> Self {
        self.record.push((name.to_owned(), content.map(Into::into)));
        self
    }

    /// Gives it back if `policy` lets it be set aside, and else the error that stops the run.
    pub fn allowed_by(self, policy: OnBadRecord) -> Result<Self> {
        match policy {
            OnBadRecord::DeadLetter => Ok(self),
            OnBadRecord::Fail => {
                Err(Error::new(ErrorKind::BadData, self.cause).context(self.place))
            }
        }
    }

    fn line(&self) -> String {
        let spelt = |content: &Vec<u8>| match str::from_utf8(content) {
            Ok(text) => json!(text),
            Err(_) => json!({"base64": BASE64_STANDARD.encode(content)}),
        };
        let parts = self.record.iter().map(|(name, it)| (name, it.as_ref().map(spelt)));
        let (place, cause, record) = (&self.place, &self.cause, Value::from_iter(parts));
        format!("{}\n", json!({"version": 1, "place": place, "cause": cause, "record": record}))
    }
}

/// The dead letters of one commit, as JSON Lines.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetterFile {
    /// Its path within the table. It goes by the content, so a commit that is made again adds no file.
    pub path: String,
    /// Its text.
    pub content: String,
}

impl DeadLetterFile {
    pub(crate) fn new(letters: &[DeadLetter]) -> Self {
        let content: String = letters.iter().map(DeadLetter::line).collect();
        let hash = murmur3::murmur3_x64_128(&mut content.as_bytes(), 0).unwrap_or_default();
        Self { path: format!("{}/{hash:032x}.jsonl", DeadLetter::FOLDER), content }
    }

    /// How many dead letters a file with this `content` has.
    pub fn count_in(content: &[u8]) -> u64 {
        content.iter().filter(|&&byte| byte == b'\n').count() as u64
    }
}

/// The dead letters that are yet to be stored. Clones share them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pending(Arc<Mutex<BTreeSet<DeadLetter>>>);

impl Pending {
    pub(crate) fn lock(&self) -> MutexGuard<'_, BTreeSet<DeadLetter>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
