//! The simulator's queues, and the polls that drain them.

use std::{
    collections::{HashMap, VecDeque},
    net::SocketAddr,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use async_trait::async_trait;
use bytes::Bytes;
use pixels_metadata::TableDefinition;
use tokio::sync::Notify;
use tonic::{Request, Response, Status};

use crate::{
    Result,
    proto::{PollRequest, PollResponse, pixels_polling_service_server::PixelsPollingService},
};

/// A reply that held records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LedgerEntry {
    /// The table's database.
    pub database: String,
    /// The table's name.
    pub table: String,
    /// The buckets, in the order of the request.
    pub buckets: Vec<i32>,
    /// The serial numbers of the records, in the order of the reply.
    pub records: Vec<u64>,
    /// When the records left their queues.
    pub sent_at: Instant,
    /// Whether the same connection has polled these buckets again, which a source does only once
    /// the reply is spooled. Only a reply that was not followed can have been lost to a kill.
    pub was_followed: bool,
}

#[derive(Debug)]
pub(super) struct Queues {
    capacity: usize,
    max_reply_records: usize,
    keeps_ledger: bool,
    state: Mutex<State>,
    /// Signalled whenever a poll takes records.
    taken: Notify,
}

/// A database and a table.
type Name = (String, String);

#[derive(Debug, Default)]
struct State {
    tables: HashMap<Name, Arc<TableDefinition>>,
    /// The records of each bucket, with their serial numbers.
    queues: HashMap<Name, HashMap<i32, VecDeque<(u64, Bytes)>>>,
    queued_count: usize,
    next_serial: u64,
    transaction_count: u64,
    poll_count: u64,
    stop_count: u64,
    replies_to_lose: usize,
    ledger: Vec<LedgerEntry>,
    /// The last ledger entry of each connection, table and lowest bucket, until it is followed.
    unfollowed: HashMap<(Option<SocketAddr>, Name, Option<i32>), usize>,
}

impl Queues {
    /// A new connection can have the port of one that was killed, and its polls follow none of that one's.
    pub(super) fn note_connection(&self, peer: Option<SocketAddr>) {
        self.state().unfollowed.retain(|(earlier, ..), _| *earlier != peer);
    }

    pub(super) fn new(capacity: usize, max_reply_records: usize, keeps_ledger: bool) -> Self {
        let (state, taken) = (Mutex::default(), Notify::new());
        Self { capacity, max_reply_records, keeps_ledger, state, taken }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_table(&self, table: Arc<TableDefinition>) {
        self.state().tables.insert((table.database().to_owned(), table.name().to_owned()), table);
    }

    pub(super) fn table(&self, database: &str, table: &str) -> Result<Arc<TableDefinition>> {
        let name = (database.to_owned(), table.to_owned());
        let found = self.state().tables.get(&name).cloned();
        let (database, table) = name;
        Ok(found.ok_or(pixels_metadata::Error::TableNotFound { database, table })?)
    }

    pub(super) fn next_transaction_id(&self) -> u64 {
        let mut state = self.state();
        state.transaction_count += 1;
        state.transaction_count
    }

    /// Queues `records` in order. As on the server, one full bucket holds up all that follow.
    pub(super) async fn push(
        &self,
        database: &str,
        table: &str,
        records: &[(i32, Bytes)],
    ) -> Range<u64> {
        let name = (database.to_owned(), table.to_owned());
        let serials = {
            let mut state = self.state();
            let first = state.next_serial;
            state.next_serial += records.len() as u64;
            first..state.next_serial
        };
        let mut done = 0;
        loop {
            let taken = self.taken.notified();
            done += self.push_what_fits(&name, serials.start + done as u64, &records[done..]);
            if done == records.len() {
                return serials;
            }
            taken.await;
        }
    }

    fn push_what_fits(&self, name: &Name, first_serial: u64, records: &[(i32, Bytes)]) -> usize {
        let mut state = self.state();
        let queues = state.queues.entry(name.clone()).or_default();
        let mut count = 0;
        for (serial, (bucket, record)) in (first_serial..).zip(records) {
            let queue = queues.entry(*bucket).or_default();
            if queue.len() >= self.capacity {
                break;
            }
            queue.push_back((serial, record.clone()));
            count += 1;
        }
        state.queued_count += count;
        count
    }

    pub(super) fn queued_count(&self) -> usize {
        self.state().queued_count
    }

    pub(super) async fn drained(&self) {
        loop {
            let taken = self.taken.notified();
            if self.queued_count() == 0 {
                return;
            }
            taken.await;
        }
    }

    pub(super) fn poll_count(&self) -> u64 {
        self.state().poll_count
    }

    pub(super) fn ledger(&self) -> Vec<LedgerEntry> {
        self.state().ledger.clone()
    }

    /// Makes the servers so far take no more records.
    pub(super) fn note_stop(&self) {
        self.state().stop_count += 1;
    }

    pub(super) fn lose_replies(&self, count: usize) {
        self.state().replies_to_lose = count;
    }
}

impl State {
    fn take(&mut self, name: &Name, buckets: &[i32], limit: usize) -> (Vec<u64>, Vec<Bytes>) {
        let mut taken = (Vec::new(), Vec::new());
        if let Some(queues) = self.queues.get_mut(name) {
            for bucket in buckets {
                if let Some(queue) = queues.get_mut(bucket) {
                    let count = queue.len().min(limit - taken.0.len());
                    taken.extend(queue.drain(..count));
                }
            }
        }
        self.queued_count -= taken.0.len();
        taken
    }

    fn note(&mut self, peer: Option<SocketAddr>, name: Name, buckets: Vec<i32>, records: Vec<u64>) {
        let lane = (peer, name.clone(), buckets.iter().copied().min());
        if let Some(entry) = self.unfollowed.remove(&lane) {
            self.ledger[entry].was_followed = true;
        }
        if !records.is_empty() {
            self.unfollowed.insert(lane, self.ledger.len());
            let ((database, table), sent_at) = (name, Instant::now());
            let was_followed = false;
            self.ledger.push(LedgerEntry {
                database,
                table,
                buckets,
                records,
                sent_at,
                was_followed,
            });
        }
    }
}

/// The polling service from one start to the next stop.
pub(super) struct Service {
    queues: Arc<Queues>,
    stop_count: u64,
}

impl Service {
    pub(super) fn new(queues: &Arc<Queues>) -> Self {
        Self { queues: Arc::clone(queues), stop_count: queues.state().stop_count }
    }
}

#[async_trait]
impl PixelsPollingService for Service {
    async fn poll_events(
        &self,
        request: Request<PollRequest>,
    ) -> Result<Response<PollResponse>, Status> {
        let peer = request.remote_addr();
        let PollRequest { schema_name, table_name, buckets } = request.into_inner();
        let name = (schema_name, table_name);

        let queues = &self.queues;
        let mut state = queues.state();
        // Each call is a task of its own, which can outlive a connection whose client has died.
        if state.stop_count != self.stop_count {
            return Err(Status::unavailable("the simulator has stopped"));
        }
        state.poll_count += u64::from(!buckets.is_empty());
        let (serials, records) = state.take(&name, &buckets, queues.max_reply_records);
        if queues.keeps_ledger {
            state.note(peer, name, buckets, serials);
        }
        if !records.is_empty() {
            queues.taken.notify_waiters();
            if state.replies_to_lose > 0 {
                state.replies_to_lose -= 1;
                return Err(Status::unavailable("the simulator lost this reply on request"));
            }
        }
        Ok(Response::new(PollResponse { records }))
    }
}
