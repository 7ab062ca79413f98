//! The time that goes into commits.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};

/// A source of the current time that tests can replace.
#[derive(Clone)]
pub(crate) struct Clock(Arc<dyn Fn() -> SystemTime + Send + Sync>);

impl Clock {
    pub(crate) fn new(now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub(crate) fn now_millis(&self) -> i64 {
        DateTime::<Utc>::from((self.0)()).timestamp_millis()
    }

    pub(crate) fn millis_before_now(&self, span: Duration) -> i64 {
        self.now_millis().saturating_sub(i64::try_from(span.as_millis()).unwrap_or(i64::MAX))
    }
}

pub(crate) fn time_at_millis(millis: i64) -> Option<SystemTime> {
    DateTime::from_timestamp_millis(millis).map(SystemTime::from)
}

impl Default for Clock {
    fn default() -> Self {
        Self::new(SystemTime::now)
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Clock")
    }
}
