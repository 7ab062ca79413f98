//! A table's rows as they were at one position of the WAL.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use change_stream::{Error, ErrorKind, Result, Run};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::catalog::{Attribute, Table, attributes_query, read_attributes};
use crate::error::{has_code, unavailable};
use crate::partitions::{Partition, partitions_query, read_partitions};
use crate::rows::Decoder;
use crate::server::Server;
use crate::wire::{Address, Connection, Lsn, Purpose, identifier, literal};

const BATCH_BYTES: usize = 512 << 10;
const NO_SUCH_COLUMN: &str = "42703";

/// The snapshot of a temporary slot. The server keeps it until this is dropped.
pub(crate) struct Snapshot {
    /// It has the transactions that committed before this, and no others.
    pub(crate) position: Lsn,
    /// Set once a read has failed in a way that calls for a new snapshot.
    is_copy_broken: Arc<AtomicBool>,
    name: String,
    address: Arc<Address>,
    table: Table,
    _exporter: Connection,
    _turn: OwnedSemaphorePermit,
}

impl Snapshot {
    pub(crate) async fn take(
        server: &Server,
        table: &Table,
        run: &Run,
        is_copy_broken: Arc<AtomicBool>,
    ) -> Result<Self> {
        let (turn, address) = (server.turn_to_copy(run).await?, server.session.address.clone());
        let mut exporter = address.connect(Purpose::Replication).await?;
        let slot = format!("pixels_copy_{}", uuid::Uuid::new_v4().simple());
        let command =
            format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT");
        let made = exporter.query_one(&command).await?;
        let (position, name, table) = (made.get(1)?, made.get(2)?, table.clone());
        Ok(Self {
            position,
            is_copy_broken,
            name,
            address,
            table,
            _exporter: exporter,
            _turn: turn,
        })
    }

    pub(crate) async fn attributes(&self) -> Result<Vec<Attribute>> {
        read_attributes(&self.enter().await?.query(&attributes_query(self.table.oid)).await?)
    }

    pub(crate) async fn partitions(&self) -> Result<Vec<Partition>> {
        read_partitions(&self.enter().await?.query(&partitions_query(self.table.oid)).await?)
    }

    async fn enter(&self) -> Result<Connection> {
        let mut connection = self.address.connect(Purpose::Queries).await?;
        let sql = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {}",
            literal(&self.name)
        );
        connection.query(&sql).await.map_err(unavailable)?;
        Ok(connection)
    }

    /// Reads and decodes in a task of its own, a little ahead of the caller.
    pub(crate) fn rows(
        self: Arc<Self>,
        decoder: Decoder,
        run: &Run,
    ) -> impl Stream<Item = Result<RecordBatch>> + use<> {
        let ((sender, receiver), stop) = (mpsc::channel(4), run.stop.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let outcome = stop.run_until_cancelled(self.send_rows(&decoder, &sender)).await;
            let outcome = outcome.unwrap_or_else(|| Err(unavailable("stopped during the copy")));
            outcome.inspect_err(|_| self.is_copy_broken.store(true, Ordering::Relaxed))
        }));
        let rows = stream::unfold(receiver, async |mut it| Some((Ok(Some(it.recv().await?)), it)));
        // Only the task's outcome tells the end of the rows from a failure.
        let outcome = async {
            task.await
                .unwrap_or_else(|panic| Err(Error::new(ErrorKind::Internal, panic)))
                .map(|()| None)
        };
        rows.chain(stream::once(outcome)).try_filter_map(|rows| std::future::ready(Ok(rows)))
    }

    async fn send_rows(&self, decoder: &Decoder, sender: &mpsc::Sender<RecordBatch>) -> Result<()> {
        let (mut connection, table, oid) =
            (self.enter().await?, self.table.own_rows(), self.table.oid);
        let columns: Vec<_> = decoder.shape.columns.iter().map(|it| identifier(&it.name)).collect();
        let select = format!("SELECT {} FROM {table}", columns.join(", "));
        // A table that was rewritten after a snapshot looks empty to it. The lock holds off the next rewrite.
        let check = format!(
            "LOCK TABLE {table} IN ACCESS SHARE MODE; {select} LIMIT 0;
            SELECT FROM pg_class WHERE relkind = 'r' AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)
                AND oid IN (SELECT {oid}::oid UNION SELECT relid::oid FROM pg_partition_tree({oid}))"
        );
        match connection.query(&check).await {
            Ok(rewritten) if rewritten.is_empty() => {}
            Err(error) if !has_code(&error, NO_SUCH_COLUMN) => return Err(error),
            _ => return Err(unavailable("the table was altered as its copy began")),
        }
        connection.start(&format!("COPY ({select}) TO STDOUT")).await?;
        let mut lines = Vec::new();
        loop {
            let (tag, body) = connection.receive().await?;
            if tag == b'd' {
                lines.extend_from_slice(&body);
            }
            if tag == b'Z' || lines.len() >= BATCH_BYTES {
                let is_wanted = sender.send(decoder.copied_rows(&lines)?).await.is_ok();
                if tag == b'Z' || !is_wanted {
                    return Ok(());
                }
                lines.clear();
            }
        }
    }
}
