//! Which part of the feed to read.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};

use super::stream::{Cursor, check_enabled};
use super::timeline::Timeline;
use super::{ChangeFeed, FeedPosition};
use crate::log::{Log, Snapshot};
use crate::protocol::Definition;
use crate::{CatalogCommits, Error, Result, TableLocation};

/// Sets up a [`ChangeFeed`]. Unless told otherwise it reads from version 0 to the latest. Both
/// ends of a range are included.
#[derive(Debug, Clone)]
#[must_use]
pub struct ChangeFeedBuilder {
    location: TableLocation,
    start: Start,
    end: Option<End>,
    poll_interval: Option<Duration>,
    catalog: Option<Arc<dyn CatalogCommits>>,
}

#[derive(Debug, Clone, Copy)]
enum Start {
    Version(u64),
    Time(DateTime<Utc>),
    Position(FeedPosition),
}

#[derive(Debug, Clone, Copy)]
enum End {
    Version(u64),
    Time(DateTime<Utc>),
}

impl ChangeFeed {
    /// Starts setting up a feed of the table at `location`.
    pub fn builder(location: TableLocation) -> ChangeFeedBuilder {
        ChangeFeedBuilder::new(location)
    }
}

impl ChangeFeedBuilder {
    fn new(location: TableLocation) -> Self {
        Self { location, start: Start::Version(0), end: None, poll_interval: None, catalog: None }
    }

    /// Starts with the changes of `version`.
    pub fn starting_version(self, version: u64) -> Self {
        Self { start: Start::Version(version), ..self }
    }

    /// Starts with the first commit at or after `time`.
    pub fn starting_timestamp(self, time: SystemTime) -> Self {
        Self { start: Start::Time(time.into()), ..self }
    }

    /// Goes on after the batch that gave `position`.
    pub fn resume_after(self, position: FeedPosition) -> Self {
        Self { start: Start::Position(position), ..self }
    }

    /// Ends with the changes of `version`.
    pub fn ending_version(self, version: u64) -> Self {
        Self { end: Some(End::Version(version)), ..self }
    }

    /// Ends with the last commit at or before `time`.
    pub fn ending_timestamp(self, time: SystemTime) -> Self {
        Self { end: Some(End::Time(time.into())), ..self }
    }

    /// Waits for new commits, looking for the next every `poll_interval`, until the range ends.
    pub fn follow(self, poll_interval: Duration) -> Self {
        Self { poll_interval: Some(poll_interval), ..self }
    }

    /// Supplies the commits that have not reached `_delta_log`. Without them, a table whose commits
    /// are coordinated by a catalog is refused.
    pub fn catalog(self, catalog: Arc<dyn CatalogCommits>) -> Self {
        Self { catalog: Some(catalog), ..self }
    }

    /// Finds the range in the log.
    ///
    /// # Errors
    ///
    /// [`FeedUnavailable`](crate::Error::FeedUnavailable) if it is out of bounds, or starts before
    /// the feed was enabled.
    pub async fn open(self) -> Result<ChangeFeed> {
        let log = Log::new(self.location.clone())?.with_catalog(self.catalog.clone());
        let latest = Snapshot::latest(&log).await?;
        let timeline = Timeline::new(&log, &latest).await?;
        let position = self.first_position(&timeline).await?;
        let last_version = self.last_version(&timeline).await?;
        if self.end.is_some()
            && !matches!(self.start, Start::Position(_))
            && last_version.is_some_and(|last| last < position.version)
        {
            return Err(Error::feed_unavailable(format!(
                "the range ends before its first version, {}",
                position.version
            )));
        }

        let definition = definition_at(&log, &latest, position.version).await?;
        check_enabled(&definition, position.version.min(latest.version))?;
        let layout_version = last_version.map_or(latest.version, |last| last.min(latest.version));
        let layout = definition_at(&log, &latest, layout_version.max(timeline.first)).await?.layout;
        let start_millis =
            if let Start::Time(time) = self.start { millis_rounded_up(time) } else { i64::MIN };
        let end_millis =
            if let Some(End::Time(time)) = self.end { time.timestamp_millis() } else { i64::MAX };
        Ok(ChangeFeed::new(Cursor {
            position,
            last_version,
            future_times: start_millis..=end_millis,
            poll_interval: self.poll_interval,
            definition,
            layout,
            layout_version,
            last_seen: latest.fingerprint.map(|fingerprint| (latest.version, fingerprint)),
            log,
        }))
    }

    async fn first_position(&self, timeline: &Timeline<'_>) -> Result<FeedPosition> {
        let (first, last) = (timeline.first, timeline.last);
        let position = match self.start {
            Start::Position(position) => position,
            Start::Version(version) => FeedPosition { version, row: 0 },
            Start::Time(time) => {
                let version = timeline.first_since(millis_rounded_up(time)).await?;
                if version > last && self.poll_interval.is_none() {
                    return Err(Error::feed_unavailable(format!(
                        "{} is after the table's last commit",
                        describe(time)
                    )));
                }
                if version == first
                    && first > 0
                    && timeline.time_of(first).await? > millis_rounded_up(time)
                {
                    return Err(Error::feed_unavailable(format!(
                        "the log no longer reaches back to {}; it starts at version {first}",
                        describe(time)
                    )));
                }
                FeedPosition { version, row: 0 }
            }
        };
        let may_be_next = self.poll_interval.is_some() || matches!(self.start, Start::Position(_));
        if position.version < first || position.version > last + u64::from(may_be_next) {
            return Err(out_of_bounds(timeline, position.version));
        }
        Ok(position)
    }

    /// `None` if the range ends with a commit that is yet to be made, or never.
    async fn last_version(&self, timeline: &Timeline<'_>) -> Result<Option<u64>> {
        let open_end = self.poll_interval.is_none().then_some(timeline.last);
        match self.end {
            None => Ok(open_end),
            Some(End::Version(version)) if open_end.is_some_and(|last| version > last) => {
                Err(out_of_bounds(timeline, version))
            }
            Some(End::Version(version)) => Ok(Some(version)),
            Some(End::Time(time)) => match timeline.first_since(time.timestamp_millis() + 1).await?
            {
                next if next > timeline.last && time > Utc::now() => Ok(open_end),
                next if next > timeline.first => Ok(Some(next - 1)),
                _ => Err(Error::feed_unavailable(format!(
                    "{} is before the first commit in the table's log",
                    describe(time)
                ))),
            },
        }
    }
}

async fn definition_at(log: &Log, latest: &Snapshot, version: u64) -> Result<Definition> {
    if version >= latest.version {
        return Ok(latest.definition.clone());
    }
    Ok(Snapshot::load(log, Some(version)).await?.ok_or_else(|| log.not_found())?.definition)
}

fn out_of_bounds(timeline: &Timeline<'_>, version: u64) -> Error {
    Error::feed_unavailable(format!(
        "the table has versions {} to {}, not {version}",
        timeline.first, timeline.last
    ))
}

fn millis_rounded_up(time: DateTime<Utc>) -> i64 {
    time.timestamp_millis() + i64::from(!time.timestamp_subsec_nanos().is_multiple_of(1_000_000))
}

fn describe(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}
