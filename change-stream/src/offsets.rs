//! How far streams have come, and the rules of replay and fencing that every sink follows.

use std::collections::BTreeMap;

/// The offset of each stream, by the stream's id. Of two offsets for one stream the greater stays.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Offsets(BTreeMap<String, u64>);

/// A stream's offset as a table has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoredOffset {
    /// This writer committed it, or saw it when it opened or refreshed the table.
    Known(u64),
    /// Another writer has committed it since.
    Foreign(u64),
}

/// Why a commit's offsets cannot be recorded. Nothing of that commit may land.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum OffsetConflict {
    /// Another writer has moved one of the streams.
    #[error(
        "another writer has advanced stream `{stream}` to offset {committed}, so this one is \
         fenced off; run one writer per stream"
    )]
    Fenced {
        /// The stream's id.
        stream: String,
        /// The offset that the table has.
        committed: u64,
    },
    /// One stream is behind the table while another is ahead, and their rows cannot be told apart.
    #[error(
        "the commit mixes new changes with a replay of stream `{stream}`; resume that stream after \
         offset {committed}"
    )]
    PartialReplay {
        /// The stream that is behind.
        stream: String,
        /// The offset that the table has.
        committed: u64,
    },
}

impl Offsets {
    /// The offset of `stream`, if it has one.
    pub fn get(&self, stream: &str) -> Option<u64> {
        self.0.get(stream).copied()
    }

    /// Each stream with its offset, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(stream, &offset)| (stream.as_str(), offset))
    }

    /// Whether no stream has one.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What a commit with these offsets must record in a table that has the `stored` ones. `None`
    /// if the table has them all, so that the commit is a replay and must be skipped.
    pub fn ahead_of(
        &self,
        stored: impl Fn(&str) -> Option<StoredOffset>,
    ) -> Result<Option<Self>, OffsetConflict> {
        let (mut ahead, mut behind) = (Self::default(), None);
        for (stream, offset) in self.iter() {
            match stored(stream) {
                Some(StoredOffset::Foreign(committed)) => {
                    return Err(OffsetConflict::Fenced { stream: stream.into(), committed });
                }
                Some(StoredOffset::Known(committed)) if committed > offset => {
                    behind =
                        Some(OffsetConflict::PartialReplay { stream: stream.into(), committed });
                }
                Some(StoredOffset::Known(committed)) if committed == offset => {}
                _ => ahead.extend([(stream, offset)]),
            }
        }
        match behind {
            _ if ahead.is_empty() => Ok(self.is_empty().then_some(ahead)),
            Some(conflict) => Err(conflict),
            None => Ok(Some(ahead)),
        }
    }
}

impl<S: Into<String>> Extend<(S, u64)> for Offsets {
    fn extend<I: IntoIterator<Item = (S, u64)>>(&mut self, offsets: I) {
        for (stream, offset) in offsets {
            let recorded = self.0.entry(stream.into()).or_default();
            *recorded = offset.max(*recorded);
        }
    }
}

impl<S: Into<String>> FromIterator<(S, u64)> for Offsets {
    fn from_iter<I: IntoIterator<Item = (S, u64)>>(offsets: I) -> Self {
        let mut all = Self::default();
        all.extend(offsets);
        all
    }
}
