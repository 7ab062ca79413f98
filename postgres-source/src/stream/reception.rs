//! Reads the slot into the tables' inboxes, and tells the server how far they have committed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use change_stream::{CancellationToken, Error, Result};
use postgres_protocol::message::frontend::{CopyData, copy_done};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::message::{Message, Relation};
use super::switchboard::{State, Switchboard};
use crate::catalog::Session;
use crate::error::{invalid, malformed, unavailable};
use crate::wire::{Connection, Lsn, Purpose, Reader, identifier, literal};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// A server that has answered no status for this long is taken for lost.
const LONGEST_SILENCE: Duration = Duration::from_mins(5);
/// How long tables that are about to listen are waited for, as each makes the stream start over.
const GATHERING: Duration = Duration::from_millis(200);
const LONGEST_FAREWELL: Duration = Duration::from_secs(5);

/// Serves the listeners of `board` until `closing` is cancelled. A failure goes to each of them.
pub(crate) async fn receive(
    session: Session,
    (slot, publication): (String, String),
    board: Arc<Switchboard>,
    closing: CancellationToken,
) {
    while !closing.is_cancelled() {
        if board.lock().awaits_listeners() {
            closing.run_until_cancelled(sleep(GATHERING)).await;
        }
        let Some((start, subscription_count)) = starting_point(&mut board.lock()) else {
            closing.run_until_cancelled(board.news.notified()).await;
            continue;
        };
        let command = format!(
            "START_REPLICATION SLOT {} LOGICAL {start} (proto_version '1', publication_names '{}')",
            identifier(&slot),
            // The replication grammar has no escapes but the doubled quote.
            identifier(&publication).replace('\'', "''")
        );
        let attempt = async {
            let mut connection = session.address.connect(Purpose::Replication).await?;
            connection.start(&command).await?;
            while connection.receive().await?.0 != b'W' {}
            check_not_passed(&session, &slot, start).await?;
            let mut reception = Reception::new(connection, &board, subscription_count);
            reception.run(&closing).await?;
            // A server in the midst of a large transaction is not waited for.
            timeout(LONGEST_FAREWELL, reception.end()).await.unwrap_or(Ok(()))
        };
        if let Err::<(), Error>(error) = attempt.await {
            for listener in board.lock().listeners.values_mut() {
                listener.failure = Some(Error::new(
                    error.kind(),
                    format!("cannot read the slot `{slot}`: {error}"),
                ));
                listener.news.notify_one();
            }
        }
    }
}

/// The server silently starts at the slot's position if that is later. Another reader can have moved it
/// while a table was being copied, and none can now that we hold the slot.
async fn check_not_passed(session: &Session, slot: &str, start: Lsn) -> Result<()> {
    let sql = format!(
        "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = {}",
        literal(slot)
    );
    match session.query_one(sql).await?.get::<Lsn>(0)? > start {
        true => Err(invalid(
            "another reader has moved it on, so changes are missing; give each job its own --slot, and start with --resnapshot",
        )),
        false => Ok(()),
    }
}

/// Where the listeners need the stream from, if there are any, and how many have come so far.
fn starting_point(state: &mut State) -> Option<(Lsn, u64)> {
    state.listeners.values_mut().for_each(|listener| listener.inbox.roll_back());
    let waiting = state.listeners.values().filter(|listener| listener.failure.is_none());
    Some((waiting.map(|listener| listener.position).min()?, state.subscription_count))
}

struct Reception<'a> {
    connection: Connection,
    board: &'a Switchboard,
    subscription_count: u64,
    relations: BTreeMap<u32, Arc<Relation>>,
    /// Where the commit record of the arriving transaction starts.
    transaction: Option<Lsn>,
    /// How far the server says that it has sent.
    received: Lsn,
    confirmed: Lsn,
    owes_reply: bool,
}

impl<'a> Reception<'a> {
    fn new(connection: Connection, board: &'a Switchboard, subscription_count: u64) -> Self {
        let (received, confirmed, relations) = Default::default();
        Self {
            connection,
            board,
            subscription_count,
            relations,
            transaction: None,
            received,
            confirmed,
            owes_reply: false,
        }
    }

    /// Until a new listener comes, or it is time to close.
    async fn run(&mut self, closing: &CancellationToken) -> Result<()> {
        let (mut ticks, mut heard_at) = (interval(STATUS_INTERVAL), Instant::now());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let (committed, must_wait) = {
                let mut state = self.board.lock();
                if state.subscription_count != self.subscription_count {
                    return Ok(());
                }
                self.route_buffered(&mut state)?;
                (state.lowest_committed(), state.listeners.values().any(|it| it.inbox.is_full()))
            };
            if committed > self.confirmed {
                self.report(committed, false).await?;
            }
            if std::mem::take(&mut self.owes_reply) {
                // A server that shuts down waits until all is flushed, or received if we name no flush.
                self.report(Lsn::default(), false).await?;
            }
            if must_wait {
                heard_at = Instant::now();
            }
            tokio::select! {
                filled = self.connection.fill(), if !must_wait => {
                    filled?;
                    heard_at = Instant::now();
                }
                _ = ticks.tick() => {
                    if heard_at.elapsed() > LONGEST_SILENCE {
                        return Err(unavailable("the server has fallen silent"));
                    }
                    self.report(committed, true).await?;
                }
                () = self.board.news.notified() => {}
                () = closing.cancelled() => return Ok(()),
            }
        }
    }

    /// Confirms what is committed, and waits until the server has let go of the slot.
    async fn end(&mut self) -> Result<()> {
        let committed = self.board.lock().lowest_committed();
        self.report(committed, false).await?;
        let done = |output: &mut _| {
            copy_done(output);
            Ok(())
        };
        self.connection.send(done).await?;
        self.connection.rows().await.map(drop)
    }

    async fn report(&mut self, flushed: Lsn, wants_reply: bool) -> Result<()> {
        self.confirmed = self.confirmed.max(flushed);
        let (positions, no_time) =
            ([self.received, flushed, flushed].map(|it| it.0.to_be_bytes()), [0; 8]);
        let status = [b"r", positions.as_flattened(), &no_time, &[wants_reply.into()]].concat();
        self.connection.send(|output| CopyData::new(&status[..]).map(|it| it.write(output))).await
    }

    fn route_buffered(&mut self, state: &mut State) -> Result<()> {
        while let Some((tag, body)) = self.connection.buffered()? {
            let mut body = Reader(&body);
            match (tag, body.u8().ok()) {
                (b'd', Some(b'w')) => {
                    let _positions_and_time = body.take(24)?;
                    self.route(body, state)?;
                }
                (b'd', Some(b'k')) => {
                    let (sent, _time) = (body.lsn()?, body.take(8)?);
                    self.received = sent;
                    self.owes_reply |= body.u8()? == 1;
                    if self.transaction.is_none() {
                        advance(state, sent);
                    }
                }
                (b'c' | b'C', _) => return Err(unavailable("the server has ended the stream")),
                _ => {}
            }
        }
        Ok(())
    }

    fn route(&mut self, body: Reader, state: &mut State) -> Result<()> {
        match Message::parse(body)? {
            Message::Begin { commit_start } => self.transaction = Some(commit_start),
            Message::Commit { end } => {
                (self.transaction, self.received, state.last_commit) = (None, end, end);
                advance(state, end);
            }
            Message::Relation(relation) => {
                drop(self.relations.insert(relation.oid, Arc::new(relation)))
            }
            Message::Row(table) => self.deliver(table, body.0, state)?,
            Message::Truncate(tables) => {
                tables.into_iter().try_for_each(|table| self.deliver(table, b"T", state))?;
            }
            Message::Other => {}
        }
        Ok(())
    }

    fn deliver(&self, table: u32, message: &[u8], state: &mut State) -> Result<()> {
        let (commit_start, relation) = self
            .transaction
            .zip(self.relations.get(&table))
            .ok_or_else(|| malformed("transaction"))?;
        match state.listeners.get_mut(&table) {
            Some(listener) if listener.failure.is_none() && commit_start >= listener.position => {
                let pushed = listener.inbox.push(relation, message);
                pushed
                    .map_err(|cause| unavailable(format!("cannot write a temporary file: {cause}")))
            }
            _ => Ok(()),
        }
    }
}

/// Notes that every transaction before `position` has come.
fn advance(state: &mut State, position: Lsn) {
    for listener in state.listeners.values_mut().filter(|it| it.failure.is_none()) {
        listener.position = listener.position.max(position);
        let has_news = listener.inbox.commit();
        if listener.goal.map_or(has_news, |goal| position >= goal || listener.inbox.is_full()) {
            listener.news.notify_one();
        }
    }
}
