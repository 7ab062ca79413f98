//! Finds a table's versions by their time.

use crate::log::{Log, LogFile, LogFileKind, Snapshot};
use crate::protocol::properties;
use crate::{Error, Result};

pub(super) struct Timeline<'a> {
    log: &'a Log,
    files: Vec<LogFile>,
    pub(super) first: u64,
    pub(super) last: u64,
    /// The first version with an in-commit timestamp, or one past the last.
    stamped_from: u64,
    stamped_from_millis: i64,
}

impl<'a> Timeline<'a> {
    pub(super) async fn new(log: &'a Log, latest: &Snapshot) -> Result<Self> {
        let files = log.list().await?;
        let (first, last) = (*log.retained_versions(&files)?.start(), latest.version);
        let number =
            |name| latest.layout().property(name).and_then(|value| value.parse::<i64>().ok());
        let (stamped_from, stamped_from_millis) = if latest.definition.has_in_commit_timestamps() {
            let version = number(properties::IN_COMMIT_TIMESTAMPS_SINCE_VERSION)
                .and_then(|version| version.try_into().ok());
            (
                version.unwrap_or(0),
                number(properties::IN_COMMIT_TIMESTAMPS_SINCE_TIME).unwrap_or(i64::MIN),
            )
        } else {
            (last + 1, i64::MAX)
        };
        Ok(Self {
            log,
            files,
            first,
            last,
            stamped_from: stamped_from.clamp(first, last + 1),
            stamped_from_millis,
        })
    }

    /// The first retained version committed at or after `millis`, or one past the last.
    pub(super) async fn first_since(&self, millis: i64) -> Result<u64> {
        // File times change when a table is copied, so they decide only before the first stamp.
        if millis < self.stamped_from_millis {
            let is_match = |file: &&LogFile| {
                file.kind == LogFileKind::Commit
                    && (self.first..self.stamped_from).contains(&file.version)
                    && file.modified_millis >= millis
            };
            return Ok(self
                .files
                .iter()
                .find(is_match)
                .map_or(self.stamped_from, |file| file.version));
        }
        let (mut low, mut high) = (self.stamped_from, self.last + 1);
        while low < high {
            let middle = low.midpoint(high);
            if self.time_of(middle).await? < millis { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    pub(super) async fn time_of(&self, version: u64) -> Result<i64> {
        let entry = self.log.read(version).await?;
        Ok(entry
            .ok_or_else(|| {
                Error::feed_unavailable(format!("version {version} is no longer in the log"))
            })?
            .time_millis)
    }
}
