//! The changes to one table that wait for their commit, in memory or in a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use super::Relation;

const CHUNK_BYTES: usize = 1 << 20;
/// With this much ready, the stream waits for the table.
const FULL_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(crate) enum Item {
    Relation(Arc<Relation>),
    Changes(Chunk),
}

/// Messages, each after its length.
#[derive(Debug, Clone)]
pub(crate) enum Chunk {
    Memory(Vec<u8>),
    Disk { file: Arc<Mutex<File>>, start: u64, len: usize },
}

impl Chunk {
    pub(crate) fn into_bytes(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Memory(bytes) => Ok(bytes),
            Self::Disk { file, start, len } => {
                let (mut file, mut bytes) =
                    (file.lock().unwrap_or_else(PoisonError::into_inner), vec![0; len]);
                file.seek(SeekFrom::Start(start))?;
                file.read_exact(&mut bytes)?;
                Ok(bytes)
            }
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Inbox {
    /// Of whole transactions.
    ready: Vec<Item>,
    ready_bytes: usize,
    /// Of the transaction that is arriving.
    open: Vec<Item>,
    open_bytes: usize,
    relation: Option<Arc<Relation>>,
    /// What has come since the last spill.
    memory_bytes: usize,
    memory_limit: usize,
    file: Option<Arc<Mutex<File>>>,
}

impl Inbox {
    pub(super) fn new(memory_limit: usize) -> Self {
        Self { memory_limit, ..Self::default() }
    }

    pub(super) fn push(&mut self, relation: &Arc<Relation>, message: &[u8]) -> io::Result<()> {
        if !self.relation.as_ref().is_some_and(|known| Arc::ptr_eq(known, relation)) {
            self.relation = Some(relation.clone());
            self.open.push(Item::Relation(relation.clone()));
        }
        append(&mut self.open, &[&(message.len() as u32).to_be_bytes(), message]);
        self.open_bytes += message.len();
        self.memory_bytes += message.len();
        if self.memory_bytes > self.memory_limit { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(Arc::new(Mutex::new(tempfile::tempfile()?))).clone(),
        };
        let mut output = file.lock().unwrap_or_else(PoisonError::into_inner);
        for item in self.ready.iter_mut().chain(&mut self.open) {
            if let Item::Changes(Chunk::Memory(bytes)) = item {
                let (start, len) = (output.seek(SeekFrom::End(0))?, bytes.len());
                output.write_all(bytes)?;
                *item = Item::Changes(Chunk::Disk { file: file.clone(), start, len });
            }
        }
        self.memory_bytes = 0;
        Ok(())
    }

    /// Ends the open transaction. False if it did not touch this table.
    pub(super) fn commit(&mut self) -> bool {
        if self.open.is_empty() {
            return false;
        }
        for item in self.open.drain(..) {
            match item {
                Item::Changes(Chunk::Memory(bytes)) => append(&mut self.ready, &[&bytes]),
                other => self.ready.push(other),
            }
        }
        self.ready_bytes += std::mem::take(&mut self.open_bytes);
        true
    }

    /// Forgets the open transaction, which a new connection sends again.
    pub(super) fn roll_back(&mut self) {
        (self.open, self.open_bytes, self.relation) = (Vec::new(), 0, None);
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.ready_bytes >= FULL_BYTES
    }

    /// The whole transactions. Their file is deleted once they are dropped.
    pub(super) fn take(&mut self) -> Vec<Item> {
        (self.ready_bytes, self.file) = (0, None);
        self.memory_bytes = self.memory_bytes.min(self.open_bytes);
        std::mem::take(&mut self.ready)
    }
}

fn append(items: &mut Vec<Item>, parts: &[&[u8]]) {
    match items.last_mut() {
        Some(Item::Changes(Chunk::Memory(bytes))) if bytes.len() < CHUNK_BYTES => {
            parts.iter().for_each(|part| bytes.extend_from_slice(part));
        }
        _ => items.push(Item::Changes(Chunk::Memory(parts.concat()))),
    }
}
