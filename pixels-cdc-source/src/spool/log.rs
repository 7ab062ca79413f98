//! The sequence of segments: appending to it, reading it back, and deleting from its start.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::{
    segment::{self, Contents, MAX_OFFSET, Tail, read_segment},
    storage::Storage,
};
use crate::{Error, Result, blocking::off_thread, wire::Frame};

const FOLDER: &str = "segments";
const SUFFIX: &str = ".seg";
const MAX_SEGMENT_BYTES: u64 = 16 << 20;
/// A segment takes frames for no longer, so that committed records do not linger in it.
const MAX_SEGMENT_AGE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub(super) first_offset: u64,
    pub(super) size: u64,
}

/// The offsets that a segment must hold, going by the name of the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SegmentRange {
    first_offset: u64,
    last_offset: u64,
}

pub(super) fn segment_name(first_offset: u64) -> String {
    format!("{FOLDER}/{first_offset:020}{SUFFIX}")
}

pub(super) async fn list_segments(storage: &Storage) -> Result<VecDeque<Segment>> {
    let files = storage.list_numbered(FOLDER, SUFFIX).await?;
    let segment = |(first_offset, size)| match first_offset {
        1..=MAX_OFFSET => Ok(Segment { first_offset, size }),
        _ => Err(damaged(storage, first_offset, "its name is not an offset")),
    };
    files.into_iter().map(segment).collect()
}

/// One task appends while another deletes.
#[derive(Debug)]
pub(super) struct Log {
    storage: Storage,
    size_limit: u64,
    /// A segment of this size takes no more frames.
    full_segment_bytes: u64,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    segments: VecDeque<Segment>,
    size: u64,
    last_offset: u64,
    /// Whether the next frame goes into the last segment.
    is_last_open: bool,
    /// When this process began or found the last segment.
    last_begun_at: Option<Instant>,
    is_appending: bool,
    has_append_failed: bool,
    is_disk_full: bool,
}

impl State {
    fn is_last_old(&self) -> bool {
        self.last_begun_at.is_some_and(|at| at.elapsed() >= MAX_SEGMENT_AGE)
    }

    fn ranges(&self) -> impl Iterator<Item = SegmentRange> {
        let ends = self.segments.iter().skip(1).map(|next| next.first_offset - 1);
        let ranges = self.segments.iter().zip(ends.chain([self.last_offset]));
        ranges.map(|(segment, last_offset)| SegmentRange {
            first_offset: segment.first_offset,
            last_offset,
        })
    }
}

impl Log {
    /// Opens the log and cuts off a torn tail. Also returns whether there was one.
    pub(super) async fn recover(
        storage: Storage,
        mut segments: VecDeque<Segment>,
        released_offset: u64,
        was_interrupted: bool,
        size_limit: u64,
    ) -> Result<(Self, bool)> {
        // Well below the limit, or the open segment alone could keep polling paused.
        let full_segment_bytes =
            if storage.is_local() { (size_limit / 4).clamp(1, MAX_SEGMENT_BYTES) } else { 0 };
        let last_begun_at = Some(Instant::now());
        let mut state = State { last_offset: released_offset, last_begun_at, ..State::default() };
        let mut was_torn = false;
        if let Some(last) = segments.back_mut() {
            let Contents { next_offset, valid_bytes, tail, .. } =
                load(&storage, last.first_offset).await?;
            // An object is written whole or not at all, and a clean stop leaves nothing unsynced.
            let is_explained = match tail {
                Tail::Nothing => true,
                Tail::Short => storage.is_local(),
                Tail::Garbled => storage.is_local() && was_interrupted,
            };
            if !is_explained {
                let reason = format!("what follows byte {valid_bytes} is not a whole frame");
                return Err(damaged(&storage, last.first_offset, &reason));
            }
            was_torn = last.size > valid_bytes;
            if storage.is_local() {
                // Also syncs a frame that a killed process had only handed to the system.
                storage
                    .write_after(&segment_name(last.first_offset), valid_bytes, Vec::new())
                    .await?;
                last.size = valid_bytes;
            }
            state.is_last_open = next_offset > released_offset && last.size < full_segment_bytes;
            state.last_offset = released_offset.max(next_offset - 1);
        }
        state.size = segments.iter().map(|segment| segment.size).sum();
        state.segments = segments;
        Ok((Self { storage, size_limit, full_segment_bytes, state: state.into() }, was_torn))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn size(&self) -> u64 {
        self.state().size
    }

    pub(super) fn last_offset(&self) -> u64 {
        self.state().last_offset
    }

    /// The offset before the first that is still stored.
    pub(super) fn deleted_offset(&self) -> u64 {
        let state = self.state();
        state.segments.front().map_or(state.last_offset, |first| first.first_offset - 1)
    }

    pub(super) fn is_at_size_limit(&self) -> bool {
        self.size() >= self.size_limit
    }

    pub(super) fn set_disk_full(&self, is_full: bool) {
        self.state().is_disk_full = is_full;
    }

    /// Goes on after `offset`, as if the records up to it had been stored and deleted.
    pub(super) fn skip_to(&self, offset: u64) {
        let mut state = self.state();
        (state.last_offset, state.is_last_open) = (offset, false);
    }

    pub(super) fn has_room(&self) -> bool {
        let state = self.state();
        state.size < self.size_limit && !state.has_append_failed
    }

    /// Stores the frame that follows the last. After a failure, only that frame may be tried.
    pub(super) async fn append(&self, frame: &Frame) -> Result<()> {
        let open = {
            let mut state = self.state();
            state.is_appending = true;
            state.segments.back().copied().filter(|_| state.is_last_open)
        };
        let mut segment = open.unwrap_or(Segment { first_offset: frame.first_offset, size: 0 });
        let parts = segment::encode(frame, segment.size == 0);
        let added: u64 = parts.iter().map(|part| part.len() as u64).sum();
        let name = segment_name(segment.first_offset);
        let written = self.storage.write_after(&name, segment.size, parts.into()).await;

        let mut state = self.state();
        state.is_appending = false;
        state.has_append_failed = written.is_err();
        written?;
        if open.is_some() {
            state.segments.pop_back();
        }
        if segment.size == 0 {
            state.last_begun_at = Some(Instant::now());
        }
        segment.size += added;
        state.segments.push_back(segment);
        state.size += added;
        state.last_offset = frame.last_offset();
        state.is_last_open = segment.size < self.full_segment_bytes && !state.is_last_old();
        Ok(())
    }

    /// Those of the first `count` segments that hold anything after `offset`.
    pub(super) fn first_segments_after(&self, count: usize, offset: u64) -> Vec<SegmentRange> {
        let has_more =
            |range: &SegmentRange| range.last_offset > offset.max(range.first_offset - 1);
        self.state().ranges().take(count).filter(has_more).collect()
    }

    pub(super) async fn read(&self, range: SegmentRange) -> Result<Vec<Frame>> {
        let Contents { frames, next_offset, .. } = load(&self.storage, range.first_offset).await?;
        if next_offset - 1 != range.last_offset {
            let reason = format!(
                "its whole frames end at offset {} instead of {}, so it is cut short or the segment \
                 after it is missing",
                next_offset - 1,
                range.last_offset
            );
            return Err(damaged(&self.storage, range.first_offset, &reason));
        }
        Ok(frames)
    }

    /// How many segments hold nothing after `offset` and will take no more frames, and whether that
    /// is all of them.
    pub(super) fn count_spent(&self, offset: u64, is_closing: bool) -> (usize, bool) {
        let mut state = self.state();
        // The open segment saves creating a file for every commit, but not at the cost of room.
        let needs_room = state.has_append_failed || state.is_disk_full;
        if (is_closing || needs_room || state.is_last_old()) && !state.is_appending {
            // An empty one keeps its place, or the next segment would get its name.
            let is_empty = state.segments.back().is_some_and(|last| last.size == 0);
            state.is_last_open &= state.last_offset > offset || (is_empty && !is_closing);
        }
        let closed_count = state.segments.len() - usize::from(state.is_last_open);
        let spent =
            state.ranges().take(closed_count).take_while(|range| range.last_offset <= offset);
        let count = spent.count();
        (count, count == state.segments.len())
    }

    /// Deletes the first `count` segments, in no particular order.
    pub(super) async fn delete_first(&self, count: usize) -> Result<()> {
        let name_of = |segment: &Segment| segment_name(segment.first_offset);
        let names: Vec<_> = self.state().segments.iter().take(count).map(name_of).collect();
        self.storage.delete(&names).await?;
        let mut state = self.state();
        let freed: u64 = state.segments.drain(..count).map(|segment| segment.size).sum();
        state.size -= freed;
        Ok(())
    }
}

async fn load(storage: &Storage, first_offset: u64) -> Result<Contents> {
    let name = segment_name(first_offset);
    let bytes = storage.read(&name).await?;
    let bytes = bytes.ok_or_else(|| damaged(storage, first_offset, "it has vanished"))?;
    let file = storage.describe(&name);
    off_thread(move || read_segment(&file, first_offset, &bytes)).await?
}

fn damaged(storage: &Storage, first_offset: u64, reason: &str) -> Error {
    let file = storage.describe(&segment_name(first_offset));
    Error::SpoolDamaged { file, reason: reason.to_owned() }
}
