//! Chooses the files that are worth rewriting. A group is files of one partition that become one.

const MIB: u64 = 1 << 20;

/// A file with fewer live bytes may be merged with others.
const SMALL_FILE_BYTES: u64 = 16 * MIB;
const LARGEST_GROUP_BYTES: u64 = 64 * MIB;
/// Small files are merged this many at a time, so a row is copied once for each eightfold growth.
const FAN_IN: usize = 8;
/// Files up to this size cost the same to read, so they count as equals.
const LEAST_WEIGHT: u64 = 64 << 10;
/// Opening a file costs a reader about as much as scanning this many bytes.
const OPEN_COST_BYTES: u64 = MIB;
/// The share of deleted rows, in percent, from which a file is rewritten without them.
const PURGE_PERCENT: u64 = 30;
/// Fewer deleted rows than this, in fewer bytes than opening costs, are not worth a commit.
const PURGE_ROWS: u64 = 100_000;
/// Further groups join a commit up to this size. A longer run would have more deletes to carry over.
const COMMIT_BYTES: u64 = 32 * MIB;

/// What decides about a file.
#[derive(Debug, Clone, Copy)]
pub struct FileSize {
    /// All its bytes.
    pub bytes: u64,
    /// All its rows.
    pub rows: u64,
    /// Those that are deleted.
    pub deleted_rows: u64,
    /// Whether it was cut for its size, so that merging cannot make it larger.
    pub is_full: bool,
}

/// A file of a table.
pub trait Measured {
    /// Its size now.
    fn measure(&self) -> FileSize;
}

impl<F: Measured> Measured for std::sync::Arc<F> {
    fn measure(&self) -> FileSize {
        F::measure(self)
    }
}

impl FileSize {
    fn dead_bytes(self) -> u64 {
        let rows = self.rows.max(self.deleted_rows).max(1);
        (u128::from(self.bytes) * u128::from(self.deleted_rows) / u128::from(rows)) as u64
    }

    fn live_bytes(self) -> u64 {
        self.bytes - self.dead_bytes()
    }

    fn is_small(self) -> bool {
        !self.is_full && self.live_bytes() < SMALL_FILE_BYTES
    }

    fn needs_purge(self) -> bool {
        let dead = self.dead_bytes();
        dead >= self.bytes / 100 * PURGE_PERCENT
            && (dead >= OPEN_COST_BYTES || self.deleted_rows >= PURGE_ROWS)
    }
}

/// The groups that the next compaction in the background should take, the most rewarding first. A file
/// that `is_forced` is rewritten whatever its size.
pub fn due<F: Measured>(
    partitions: impl Iterator<Item = Vec<F>>,
    is_forced: impl Fn(&F) -> bool,
) -> Vec<Vec<F>> {
    let mut groups = Vec::new();
    for mut files in partitions {
        let mut small: Vec<_> = files.extract_if(.., |file| file.measure().is_small()).collect();
        small.sort_by_cached_key(|file| file.measure().live_bytes());
        files.extend(small.split_off(tier_len(&small)));
        groups.extend(Some(small).filter(|tier| !tier.is_empty()));
        files.retain(|file| file.measure().needs_purge() || is_forced(file));
        groups.extend(files.into_iter().map(|file| vec![file]));
    }
    groups.sort_by(|a, b| benefit_per_byte(b).total_cmp(&benefit_per_byte(a)));
    one_commit_of(groups)
}

/// All the groups on the way to a table with no small files to merge, and none that `has_deletes`.
///
/// Give each partition's files oldest first: those of about one time tend to hold neighbouring keys.
pub fn untidy<F: Measured>(
    partitions: impl Iterator<Item = Vec<F>>,
    has_deletes: impl Fn(&F) -> bool,
) -> Vec<Vec<F>> {
    let mut groups = Vec::new();
    for mut files in partitions {
        files.retain(|file| has_deletes(file) || file.measure().is_small());
        while !files.is_empty() {
            let len = leading_within(
                LARGEST_GROUP_BYTES,
                files.iter().map(|file| file.measure().live_bytes()),
            );
            groups.push(Vec::from_iter(files.drain(..len)));
        }
    }
    groups.retain(|group| group.len() > 1 || group.iter().any(&has_deletes));
    groups
}

/// As many of the first `groups` as one commit should take.
pub fn one_commit_of<F: Measured>(mut groups: Vec<Vec<F>>) -> Vec<Vec<F>> {
    groups.truncate(leading_within(COMMIT_BYTES, groups.iter().map(|group| group_bytes(group))));
    groups
}

/// How many of the `ascending` files to merge: enough of like size, or enough to be small no more.
fn tier_len(ascending: &[impl Measured]) -> usize {
    let (mut total, mut tier) = (0, 0);
    for (len, file) in (1..).zip(ascending) {
        let weight = file.measure().live_bytes().max(LEAST_WEIGHT);
        total += weight;
        if total > LARGEST_GROUP_BYTES {
            break;
        }
        if (len >= FAN_IN && weight * 4 <= total) || total >= 2 * SMALL_FILE_BYTES {
            tier = len;
        }
    }
    tier
}

/// How many of the first `sizes` add up to no more than `limit`, but at least one.
fn leading_within(limit: u64, sizes: impl Iterator<Item = u64>) -> usize {
    let totals = sizes.scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    totals.take_while(|&total| total <= limit).count().max(1)
}

fn benefit_per_byte(group: &[impl Measured]) -> f64 {
    let saved: u64 = group.iter().map(|file| OPEN_COST_BYTES + file.measure().dead_bytes()).sum();
    (saved - OPEN_COST_BYTES) as f64 / group_bytes(group).max(1) as f64
}

fn group_bytes(group: &[impl Measured]) -> u64 {
    group.iter().map(|file| file.measure().live_bytes()).sum()
}
