//! What the tables and the replication connection know of each other.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use change_stream::{Error, Result};
use tokio::sync::Notify;

use super::inbox::{Inbox, Item};
use crate::wire::Lsn;

#[derive(Debug, Default)]
pub(crate) struct Switchboard {
    state: Mutex<State>,
    /// Wakes the connection.
    pub(super) news: Notify,
}

#[derive(Debug, Default)]
pub(super) struct State {
    /// The position that each table has committed. Zero while that is not known.
    committed: BTreeMap<u32, Lsn>,
    pub(super) listeners: BTreeMap<u32, Listener>,
    /// Counts the listeners that have come. Each needs the stream to start over.
    pub(super) subscription_count: u64,
    /// The end of the last transaction that came for any table.
    pub(super) last_commit: Lsn,
}

#[derive(Debug)]
pub(super) struct Listener {
    /// All transactions before it are in the inbox, or were taken.
    pub(super) position: Lsn,
    /// It is woken once it gets there.
    pub(super) goal: Option<Lsn>,
    pub(super) inbox: Inbox,
    pub(super) failure: Option<Error>,
    pub(super) news: Arc<Notify>,
}

impl State {
    /// The position that every table has.
    pub(super) fn lowest_committed(&self) -> Lsn {
        self.committed.values().copied().min().unwrap_or_default()
    }

    pub(super) fn awaits_listeners(&self) -> bool {
        self.committed.len() > self.listeners.len()
    }
}

impl Switchboard {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps the slot from passing `position`, until the table has committed more.
    pub(crate) fn hold_slot_at(&self, table: u32, position: Lsn) {
        self.lock().committed.insert(table, position);
        self.news.notify_one();
    }

    /// Starts gathering the transactions from `position` on.
    pub(crate) fn subscribe(
        self: &Arc<Self>,
        table: u32,
        position: Lsn,
        goal: Option<Lsn>,
        memory_limit: usize,
    ) -> Subscription {
        let (news, mut state) = (Arc::new(Notify::new()), self.lock());
        let inbox = Inbox::new(memory_limit);
        state
            .listeners
            .insert(table, Listener { position, goal, inbox, failure: None, news: news.clone() });
        state.subscription_count += 1;
        self.news.notify_one();
        Subscription { board: self.clone(), table, news }
    }
}

/// A table's share of the stream, until it is dropped.
#[derive(Debug)]
pub(crate) struct Subscription {
    board: Arc<Switchboard>,
    table: u32,
    pub(crate) news: Arc<Notify>,
}

#[derive(Debug, Default)]
pub(crate) struct Delivery {
    pub(crate) items: Vec<Item>,
    /// Where they bring the table.
    pub(crate) position: Lsn,
    pub(crate) last_commit: Lsn,
}

impl Subscription {
    /// What has come. With a goal it is `None` until that is reached or the inbox is full.
    pub(crate) fn take(&self) -> Result<Option<Delivery>> {
        let mut state = self.board.lock();
        let last_commit = state.last_commit;
        let Some(listener) = state.listeners.get_mut(&self.table) else { return Ok(None) };
        let (position, inbox) = (listener.position, &mut listener.inbox);
        let is_due = listener.goal.is_none_or(|goal| position >= goal || inbox.is_full());
        if let Some(failure) = listener.failure.take_if(|_| !(is_due && inbox.has_changes())) {
            state.listeners.remove(&self.table);
            return Err(failure);
        }
        if inbox.is_full() {
            self.board.news.notify_one();
        }
        Ok(is_due.then(|| Delivery { items: inbox.take(), position, last_commit }))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.board.lock().listeners.remove(&self.table);
        self.board.news.notify_one();
    }
}
