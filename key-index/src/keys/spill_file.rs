//! The one temporary file that holds all that the process has no memory for.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// The file has no name, so it goes with its last extent, or with the process.
static CURRENT: Mutex<Weak<SpillFile>> = Mutex::new(Weak::new());

#[derive(Debug)]
struct SpillFile {
    file: File,
    space: Mutex<Space>,
}

/// A stretch of the file, which is free for others once this is dropped.
#[derive(Debug)]
pub(super) struct Extent {
    file: Arc<SpillFile>,
    range: Range<u64>,
}

impl Extent {
    pub(super) fn new(len: usize) -> io::Result<Self> {
        let mut current = locked(&CURRENT);
        let file = match current.upgrade() {
            Some(file) => file,
            None => Arc::new(SpillFile { file: tempfile::tempfile()?, space: Mutex::default() }),
        };
        *current = Arc::downgrade(&file);
        let range = locked(&file.space).take(len as u64);
        Ok(Self { file, range })
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_at(self.range.start + offset, bytes)
    }

    pub(super) fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.file.read_at(self.range.start + offset, bytes)
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        locked(&self.file.space).give_back(self.range.clone());
    }
}

#[cfg(unix)]
impl SpillFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(&self.file, bytes, offset)
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, bytes, offset)
    }
}

/// The lock keeps other threads from moving the file's position.
#[cfg(not(unix))]
impl SpillFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let _lock = locked(&self.space);
        io::Seek::seek(&mut &self.file, io::SeekFrom::Start(offset))?;
        io::Write::write_all(&mut &self.file, bytes)
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let _lock = locked(&self.space);
        io::Seek::seek(&mut &self.file, io::SeekFrom::Start(offset))?;
        io::Read::read_exact(&mut &self.file, bytes)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug, Default)]
struct Space {
    /// The end of each free stretch, by its start. No two touch.
    free: BTreeMap<u64, u64>,
    end: u64,
}

impl Space {
    fn take(&mut self, len: u64) -> Range<u64> {
        let fitting = self.free.iter().find(|&(start, end)| end - start >= len);
        let Some((&start, &end)) = fitting else {
            self.end += len;
            return self.end - len..self.end;
        };
        self.free.remove(&start);
        self.free.extend((start + len < end).then_some((start + len, end)));
        start..start + len
    }

    fn give_back(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let before = self.free.range(..range.start).next_back().filter(|it| *it.1 == range.start);
        let start = before.map_or(range.start, |(&start, _)| start);
        let end = self.free.remove(&range.end).unwrap_or(range.end);
        if end == self.end {
            self.free.remove(&start);
            self.end = start;
        } else {
            self.free.insert(start, end);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn stretches_never_overlap_and_their_room_is_used_again() {
        let (mut space, mut random) = (Space::default(), StdRng::seed_from_u64(0));
        let mut held: Vec<Range<u64>> = Vec::new();
        for _ in 0..20_000 {
            if held.len() == 50 {
                space.give_back(held.swap_remove(random.random_range(0..50)));
            }
            let new = space.take(random.random_range(0..100));
            assert!(held.iter().all(|old| old.end.min(new.end) <= old.start.max(new.start)));
            held.push(new);
            assert!(space.end < 2 * 50 * 100);
        }
        held.into_iter().for_each(|range| space.give_back(range));
        assert_eq!((space.end, space.free.len()), (0, 0));
    }
}
