//! What all tables of one replication share: the server, the slot and the stream.

use std::sync::Arc;

use change_stream::{Result, Run};
use tokio::sync::{Mutex, OnceCell, OwnedSemaphorePermit, Semaphore};

use crate::catalog::Session;
use crate::error::{LACKS_RIGHT, has_code, invalid, unavailable};
use crate::stream::Switchboard;
use crate::wire::{Address, Lsn, Purpose, identifier, literal};

/// Each copy takes a slot and a WAL sender, of which a server has ten by default.
const MOST_COPIES: usize = 4;
const OLDEST_VERSION: u32 = 130_000;

pub(crate) struct Server {
    pub(crate) session: Session,
    pub(crate) system_id: String,
    pub(crate) slot: String,
    pub(crate) board: Arc<Switchboard>,
    slot_creation: Mutex<()>,
    copies: OnceCell<Arc<Semaphore>>,
}

/// A slot as the server has it.
#[derive(Debug)]
pub(crate) struct Slot {
    /// The changes before it are gone.
    pub(crate) confirmed: Lsn,
    pub(crate) retained_from: Lsn,
}

impl Server {
    /// Checks that the server and the user can replicate. It makes nothing.
    pub(crate) async fn open(address: Address, slot: String) -> Result<Self> {
        let session = Session::new(address);
        let settings = "SELECT current_setting('server_version_num'), current_setting('wal_level')";
        let settings = session.query_one(settings.to_owned()).await?;
        if settings.get::<u32>(0)? < OLDEST_VERSION {
            return Err(invalid("the server must be Postgres 13 or later"));
        }
        if settings.text(1) != Some("logical") {
            return Err(invalid(format!(
                "`wal_level` is `{}`; run this and restart the server: ALTER SYSTEM SET wal_level = logical;",
                settings.get::<String>(1)?
            )));
        }
        let mut connection = match session.address.connect(Purpose::Replication).await {
            Err(error) if has_code(&error, LACKS_RIGHT) => {
                let user = identifier(&session.address.user);
                return Err(invalid(format!("{error}; run: ALTER ROLE {user} REPLICATION;")));
            }
            connection => connection?,
        };
        let system_id = connection.query_one("IDENTIFY_SYSTEM").await?.get(0)?;
        let (board, slot_creation, copies) = Default::default();
        Ok(Self { session, system_id, slot, board, slot_creation, copies })
    }

    /// How far the server has made its WAL durable.
    pub(crate) async fn wal_end(&self) -> Result<Lsn> {
        let sql = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END";
        self.session.query_one(sql.to_owned()).await?.get(0)
    }

    /// `None` if there is no such slot.
    pub(crate) async fn slot(&self) -> Result<Option<Slot>> {
        let (slot, name) = (&self.slot, literal(&self.slot));
        let sql = format!(
            "SELECT confirmed_flush_lsn, restart_lsn, plugin = 'pgoutput' AND database = current_database(),
                wal_status = 'lost' OR to_jsonb(slots) ->> 'invalidation_reason' IS NOT NULL
            FROM pg_replication_slots slots WHERE slot_name = {name}"
        );
        let Some(row) = self.session.query(sql).await?.pop() else { return Ok(None) };
        if !row.is_true(2) {
            return Err(invalid(format!(
                "the slot `{slot}` is not one of pgoutput in this database"
            )));
        } else if row.is_true(3) {
            return Err(invalid(format!(
                "the slot `{slot}` is lost, as the server has removed its WAL; run this, and then \
                 start with `--resnapshot all`: SELECT pg_drop_replication_slot({name});"
            )));
        } else if row.text(0).is_none() {
            return Err(unavailable(format!("the slot `{slot}` is still being made")));
        }
        Ok(Some(Slot { confirmed: row.get(0)?, retained_from: row.get(1)? }))
    }

    /// The id of the server's process that reads the slot, if any does.
    pub(crate) async fn slot_reader(&self) -> Result<Option<u32>> {
        let sql = format!(
            "SELECT active_pid FROM pg_replication_slots WHERE slot_name = {}",
            literal(&self.slot)
        );
        Ok(self.session.query_one(sql).await?.get(0).ok())
    }

    pub(crate) async fn make_slot_if_missing(&self) -> Result<()> {
        let _alone = self.slot_creation.lock().await;
        if self.slot().await?.is_none() {
            tracing::info!(
                slot = self.slot,
                "making the slot, which waits for open transactions to end"
            );
            let sql = format!(
                "SELECT pg_create_logical_replication_slot({}, 'pgoutput')",
                literal(&self.slot)
            );
            self.session.address.connect(Purpose::Queries).await?.query(&sql).await?;
        }
        Ok(())
    }

    /// Waits until few enough tables are being copied.
    pub(crate) async fn turn_to_copy(&self, run: &Run) -> Result<OwnedSemaphorePermit> {
        let count = run.memory.as_ref().map_or(MOST_COPIES, |it| it.workers().min(MOST_COPIES));
        let copies = self.copies.get_or_init(async || Arc::new(Semaphore::new(count))).await;
        copies.clone().acquire_owned().await.map_err(unavailable)
    }
}
