//! How often a table can bear a commit.
//!
//! However few its changes, a commit writes the whole deletion vector of each file that it touches,
//! and leaves a tombstone for each. All of that stays for the table's retention. So each commit is
//! charged a time, and the next one waits until the charges are paid. `docs/running.md` has the figures.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::TableLocation;
use crate::log::{JournalEntry, LogFile, LogFileKind, Snapshot};
use crate::protocol::{Remove, millis, properties};

/// What commits may write besides their changes.
const OVERHEAD_BYTES_PER_SECOND: u64 = 128 << 10;
/// The log entry, the small file and the requests of any commit count as this much.
const LEAST_OVERHEAD_BYTES: u64 = 64 << 10;
/// A quiet table saves up for this long, so that a few commits in a row need not wait.
const SAVINGS: Duration = Duration::from_secs(32);
/// Overhead alone never holds a change back for longer.
pub(crate) const USUAL_PAUSE: Duration = Duration::from_millis(1700);
/// The longest pause for any reason, even a retention that the table cannot bear.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

const MOST_CHECKPOINT_ACTIONS: u64 = 95_000;
const MOST_LOG_ENTRIES: u64 = 200_000;
const MOST_OVERHEAD_BYTES: u64 = 10 << 30;
const MOST_OVERHEAD_PER_LIVE_BYTE: u64 = 20;
/// This share of a limit is used up at a discount, so that a short job or a burst is not held up.
const CHEAP_SHARE: f64 = 0.1;
/// What is retained is summed up in this many slices of the retention period.
const SLICES: i64 = 64;

const STRAINED_COMMITS_TO_WARN: u32 = 10;
const WARNING_INTERVAL: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub(super) struct Pacer {
    overhead_paid_at: i64,
    /// One for each of [`Burden::ALL`].
    accounts: [Account; 3],
    last_change_at: i64,
    warned_at: Option<i64>,
}

/// Something that commits leave behind for a retention period.
#[derive(Debug, Clone, Copy)]
enum Burden {
    Tombstones,
    OverheadBytes,
    LogEntries,
}

#[derive(Debug, Default)]
struct Account {
    retained: Retained,
    paid_at: i64,
    /// The commits in a row that came faster than the table can bear for good.
    strained_count: u32,
}

/// Amounts by the end of their slice of time.
#[derive(Debug, Default)]
struct Retained(BTreeMap<i64, u64>);

/// What a table retained when it was surveyed.
#[derive(Debug)]
pub(super) struct Backlog {
    retained: [Retained; 3],
    retentions: [i64; 3],
    has_vectors: bool,
}

impl Pacer {
    pub(super) fn pause(&self, now_millis: i64) -> Duration {
        let paid_at =
            self.accounts.iter().map(|it| it.paid_at).fold(self.overhead_paid_at, i64::max);
        let left = u64::try_from(paid_at.saturating_sub(now_millis)).unwrap_or(0);
        Duration::from_millis(left).min(LONGEST_PAUSE)
    }

    /// Charges for `commits`, whoever made them, which brought the table to `snapshot`.
    pub(super) fn charge(
        &mut self,
        table: &TableLocation,
        snapshot: &Snapshot,
        commits: &[JournalEntry],
        now_millis: i64,
    ) {
        let has_vectors = snapshot.definition.allows_vectors();
        let terms = Burden::ALL.map(|it| (it, it.limit(snapshot), it.retention_millis(snapshot)));
        for commit in commits {
            // Another writer's clock may be ahead of ours.
            let time = commit.time_millis.min(now_millis);
            let amount = |burden: Burden| burden.of_commit(&commit.removes, has_vectors);
            let overhead = LEAST_OVERHEAD_BYTES + amount(Burden::OverheadBytes);
            let price = (overhead.saturating_mul(1000) / OVERHEAD_BYTES_PER_SECOND).cast_signed();
            self.overhead_paid_at = (self.overhead_paid_at.max(time - millis(SAVINGS)) + price)
                .min(now_millis + millis(USUAL_PAUSE));

            let interval = time - self.last_change_at;
            for (account, (burden, limit, retention)) in self.accounts.iter_mut().zip(terms) {
                let full_price = account.charge(time, amount(burden), limit, retention);
                account.paid_at = account.paid_at.min(now_millis + millis(LONGEST_PAUSE));
                if commit.changes_data {
                    let is_strained = full_price > millis(USUAL_PAUSE).max(interval / 2)
                        || account.retained.total() > limit;
                    account.strained_count =
                        if is_strained { account.strained_count + 1 } else { 0 };
                }
            }
            if commit.changes_data {
                self.last_change_at = time;
            }
        }
        self.warn_of_strain(table, snapshot, now_millis);
    }

    fn warn_of_strain(&mut self, table: &TableLocation, snapshot: &Snapshot, now_millis: i64) {
        let is_strained = |account: &Account| account.strained_count >= STRAINED_COMMITS_TO_WARN;
        if let Some(at) = self.accounts.iter().position(is_strained)
            && self.warned_at.is_none_or(|at| now_millis - at >= millis(WARNING_INTERVAL))
        {
            self.warned_at = Some(now_millis);
            tracing::warn!(
                %table,
                "the table cannot keep this many commits for as long as it is set to, so commits \
                 slow down unless an interval is set; {}",
                Burden::ALL[at].advice(snapshot)
            );
        }
    }

    /// Goes on from what a survey found, which includes what earlier runs have left.
    pub(super) fn resume(&mut self, backlog: Backlog) {
        for (account, retained) in self.accounts.iter_mut().zip(backlog.retained) {
            account.retained = retained;
        }
    }
}

impl Account {
    /// Returns the price without the discount: the interval at which `amount` can be added for good.
    fn charge(&mut self, time: i64, amount: u64, limit: u64, retention: i64) -> i64 {
        self.retained.0 = self.retained.0.split_off(&time.saturating_sub(retention));
        self.retained.add(time, amount, retention);
        let full_price = amount as f64 * retention as f64 / ((1.0 - CHEAP_SHARE) * limit as f64);
        let fullness = self.retained.total() as f64 / (CHEAP_SHARE * limit as f64);
        let price = full_price * fullness.powi(2).min(1.0);
        self.paid_at = self.paid_at.max(time).saturating_add(price as i64);
        full_price as i64
    }
}

impl Retained {
    fn add(&mut self, time: i64, amount: u64, retention: i64) {
        let slice = (retention / SLICES).max(1);
        *self.0.entry((time - time.rem_euclid(slice)).saturating_add(slice)).or_default() += amount;
    }

    fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

impl Backlog {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        Self {
            retained: Default::default(),
            retentions: Burden::ALL.map(|it| it.retention_millis(snapshot)),
            has_vectors: snapshot.definition.allows_vectors(),
        }
    }

    pub(super) fn add_remove(&mut self, remove: &Remove, time: i64) {
        for burden in [Burden::Tombstones, Burden::OverheadBytes] {
            let amount = burden.of_commit(std::slice::from_ref(remove), self.has_vectors);
            self.add(burden, time, amount);
        }
    }

    pub(super) fn add_log(&mut self, files: &[LogFile]) {
        for file in files.iter().filter(|file| file.kind == LogFileKind::Commit) {
            self.add(Burden::LogEntries, file.modified_millis, 1);
        }
    }

    fn add(&mut self, burden: Burden, time: i64, amount: u64) {
        self.retained[burden as usize].add(time, amount, self.retentions[burden as usize]);
    }
}

impl Burden {
    const ALL: [Self; 3] = [Self::Tombstones, Self::OverheadBytes, Self::LogEntries];

    fn of_commit(self, removes: &[Remove], has_vectors: bool) -> u64 {
        // What a commit replaces is about as large as what it writes instead. Compaction is left
        // out, since fewer commits would not make it less.
        let overhead = |remove: &Remove| match &remove.deletion_vector {
            _ if !remove.data_change => 0,
            _ if !has_vectors => remove.size.unwrap_or(0),
            vector => vector.as_ref().map_or(0, |it| it.size_in_bytes.into()),
        };
        match self {
            Self::Tombstones => removes.len() as u64,
            Self::OverheadBytes => removes.iter().map(overhead).sum(),
            Self::LogEntries => 1,
        }
    }

    fn limit(self, snapshot: &Snapshot) -> u64 {
        let file_count = snapshot.files.len() as u64;
        match self {
            Self::Tombstones => {
                MOST_CHECKPOINT_ACTIONS.saturating_sub(file_count).max(file_count / 2)
            }
            Self::OverheadBytes => MOST_OVERHEAD_BYTES
                .max(snapshot.file_bytes().saturating_mul(MOST_OVERHEAD_PER_LIVE_BYTE)),
            Self::LogEntries => MOST_LOG_ENTRIES,
        }
    }

    fn retention_millis(self, snapshot: &Snapshot) -> i64 {
        let layout = snapshot.layout();
        millis(match self {
            Self::LogEntries => layout.log_retention().unwrap_or(properties::DELTA_LOG_RETENTION),
            _ => layout.file_retention().unwrap_or(properties::DELTA_FILE_RETENTION),
        })
    }

    fn advice(self, snapshot: &Snapshot) -> String {
        let (files, log) = (properties::FILE_RETENTION, properties::LOG_RETENTION);
        match self {
            Self::OverheadBytes if !snapshot.definition.allows_vectors() => {
                format!("set `{}` to true, or shorten `{files}`", properties::DELETION_VECTORS)
            }
            Self::Tombstones | Self::OverheadBytes => {
                format!("shorten `{files}`, and `{log}` with it")
            }
            Self::LogEntries => format!("shorten `{log}`"),
        }
    }
}

/// Says what a commit every `interval` may cost a table that is as `snapshot` has it.
pub(crate) fn describe_cost(snapshot: &Snapshot, interval: Duration) -> String {
    let files = snapshot.files.values();
    let overhead = match snapshot.definition.allows_vectors() {
        // A vector grows to one bit for each row of its file.
        true => files.filter_map(|file| file.row_count()).sum::<u64>() / 8,
        false => snapshot.file_bytes(),
    };
    let commits_in = |span_millis: i64| span_millis as f64 / 1000.0 / interval.as_secs_f64();
    let daily = commits_in(millis(Duration::from_hours(24)));
    let retained = commits_in(Burden::Tombstones.retention_millis(snapshot));
    let gigabytes = |commits: f64| commits * (overhead + LEAST_OVERHEAD_BYTES) as f64 / 1e9;
    format!(
        "a commit every {interval:?} is up to {daily:.0} a day; if each touches all files, they \
         write {:.1} GB a day besides the changes, and the table retains {:.1} GB and {:.0} \
         tombstones; an interval of 0 lets the job pace itself",
        gigabytes(daily),
        gigabytes(retained),
        retained * snapshot.files.len().max(1) as f64,
    )
}
