//! In-process stand-ins for both Pixels services.

mod encode;
mod forms;
mod port;
mod queues;

use std::{io, net::SocketAddr, num::NonZeroU32, ops::Range, sync::Arc, time::Duration};

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use pixels_metadata::{DEFAULT_BUCKET_COUNT, MetadataSimulator, TableDefinition};
use tokio::{sync::Mutex, task::JoinSet, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::transport::{Server, server::TcpIncoming};

use crate::{
    ColumnForm, Error, Operation, RawRecord, Result,
    proto::pixels_polling_service_server::PixelsPollingServiceServer,
};
pub use encode::EncodedChanges;
use forms::Encoding;
use port::Port;
pub use queues::LedgerEntry;
use queues::{Queues, Service};

/// How long a stop waits for clients to let go of their connections.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// Configures a [`Simulator`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SimulatorBuilder {
    polling_port: u16,
    metadata_port: u16,
    bucket_count: NonZeroU32,
    queue_capacity: usize,
    max_reply_records: usize,
    keeps_ledger: bool,
    encoding: Encoding,
    tables: Vec<Arc<TableDefinition>>,
}

impl SimulatorBuilder {
    /// The polling service's port on 127.0.0.1. The default, 0, takes a free one.
    pub fn polling_port(mut self, port: u16) -> Self {
        self.polling_port = port;
        self
    }

    /// The metadata service's port on 127.0.0.1. The default, 0, takes a free one.
    pub fn metadata_port(mut self, port: u16) -> Self {
        self.metadata_port = port;
        self
    }

    /// The number of buckets per table. 128 by default.
    pub fn bucket_count(mut self, count: NonZeroU32) -> Self {
        self.bucket_count = count;
        self
    }

    /// How many records a bucket holds before its producer waits. 1,000 by default.
    pub fn queue_capacity(mut self, records: usize) -> Self {
        self.queue_capacity = records;
        self
    }

    /// The most records in a reply. 500 by default.
    pub fn max_reply_records(mut self, records: usize) -> Self {
        self.max_reply_records = records;
        self
    }

    /// Whether to keep the [ledger](Simulator::ledger), which grows with every record. Off by
    /// default.
    pub fn keep_ledger(mut self, keep: bool) -> Self {
        self.keeps_ledger = keep;
        self
    }

    /// Sends values as the Pixels sink does that Debezium's engine feeds: booleans and small integers
    /// in 4 bytes, decimals as 4-byte floats, and a delete with its whole row. Off by default.
    pub fn real_sink_forms(mut self, enabled: bool) -> Self {
        self.encoding.is_real_sink = enabled;
        self
    }

    /// Sends one column of `table` in `form`. Days take 8 bytes in a timestamp column.
    pub fn column_form(mut self, table: &str, column: &str, form: ColumnForm) -> Self {
        self.encoding.forms.insert((table.to_lowercase(), column.to_lowercase()), form);
        self
    }

    /// Adds a table.
    pub fn table(mut self, table: Arc<TableDefinition>) -> Self {
        self.tables.push(table);
        self
    }

    /// Starts both services.
    ///
    /// # Errors
    ///
    /// If a port is taken, or a queue or a reply could hold nothing.
    pub async fn start(self) -> Result<Simulator> {
        if self.queue_capacity == 0 || self.max_reply_records == 0 {
            return Err(Error::invalid("queue or reply size", "it must be above zero"));
        }
        let (polling, metadata) = (Port::open(self.polling_port)?, Port::open(self.metadata_port)?);
        let queues = Queues::new(self.queue_capacity, self.max_reply_records, self.keeps_ledger);
        let simulator = Simulator {
            polling_address: polling.address,
            metadata_address: metadata.address,
            bucket_count: self.bucket_count,
            encoding: Arc::new(self.encoding),
            queues: Arc::new(queues),
            metadata: MetadataSimulator::default(),
            servers: Arc::default(),
        };
        for table in self.tables {
            simulator.set_table(table);
        }
        *simulator.servers.lock().await = Some(simulator.serve([polling, metadata])?);
        Ok(simulator)
    }
}

/// The polling and metadata services over real gRPC on loopback.
///
/// As on a real server, polls are destructive, queues are bounded, replies are capped, buckets
/// drain in the order of the request, and an unknown table gives an empty reply. Clones share one
/// server, which stops when the last is dropped.
///
/// Published records get serial numbers from 0, by which the [ledger](Self::ledger) names them.
#[derive(Clone, Debug)]
pub struct Simulator {
    polling_address: SocketAddr,
    metadata_address: SocketAddr,
    bucket_count: NonZeroU32,
    encoding: Arc<Encoding>,
    queues: Arc<Queues>,
    metadata: MetadataSimulator,
    servers: Arc<Mutex<Option<Servers>>>,
}

#[derive(Debug)]
struct Servers {
    shutdown: DropGuard,
    tasks: JoinSet<io::Result<()>>,
    ports: [Port; 2],
}

impl Simulator {
    /// Configures a simulator.
    pub fn builder() -> SimulatorBuilder {
        SimulatorBuilder {
            polling_port: 0,
            metadata_port: 0,
            bucket_count: DEFAULT_BUCKET_COUNT,
            queue_capacity: 1000,
            max_reply_records: 500,
            keeps_ledger: false,
            encoding: Encoding::default(),
            tables: Vec::new(),
        }
    }

    /// Where the polling service listens.
    pub fn polling_address(&self) -> SocketAddr {
        self.polling_address
    }

    /// Where the metadata service listens.
    pub fn metadata_address(&self) -> SocketAddr {
        self.metadata_address
    }

    /// The polling service's address as `http://host:port`.
    pub fn polling_endpoint(&self) -> String {
        format!("http://{}", self.polling_address)
    }

    /// The metadata service's address as `http://host:port`.
    pub fn metadata_endpoint(&self) -> String {
        format!("http://{}", self.metadata_address)
    }

    /// The metadata service's tables.
    pub fn metadata(&self) -> &MetadataSimulator {
        &self.metadata
    }

    /// Adds a table, or changes the definition of the one that has its name. Queued records stay
    /// as they are.
    pub fn set_table(&self, table: Arc<TableDefinition>) {
        self.metadata.set_table(Arc::clone(&table));
        self.queues.set_table(table);
    }

    /// Queues a change for each row, in the bucket of its key, and returns their serial numbers.
    ///
    /// `rows` has the table's columns in order, and `operations` an entry for each row. This waits
    /// while a queue is full. Dropping the future leaves the first rows queued.
    ///
    /// # Errors
    ///
    /// As [`encode`](Self::encode).
    pub async fn publish(
        &self,
        database: &str,
        table: &str,
        rows: &RecordBatch,
        operations: &[Operation],
    ) -> Result<Range<u64>> {
        let changes = self.encode(database, table, rows, operations)?;
        Ok(self.publish_encoded(&changes).await)
    }

    /// Encodes and routes changes ahead of time, as one transaction.
    ///
    /// # Errors
    ///
    /// If the table is unknown, a key column is missing, a value has no Pixels encoding, or the
    /// operations are not as many as the rows.
    pub fn encode(
        &self,
        database: &str,
        table: &str,
        rows: &RecordBatch,
        operations: &[Operation],
    ) -> Result<EncodedChanges> {
        let table = self.queues.table(database, table)?;
        let transaction_id = self.queues.next_transaction_id();
        EncodedChanges::new(
            table,
            rows,
            operations,
            self.bucket_count,
            transaction_id,
            &self.encoding,
        )
    }

    /// Queues changes that were encoded earlier, as [`publish`](Self::publish) does.
    pub async fn publish_encoded(&self, changes: &EncodedChanges) -> Range<u64> {
        self.queues.push(changes.table.database(), changes.table.name(), &changes.records).await
    }

    /// Queues records, valid or not, in one bucket, as [`publish`](Self::publish) does.
    pub async fn publish_raw(
        &self,
        database: &str,
        table: &str,
        bucket: i32,
        records: impl IntoIterator<Item = RawRecord>,
    ) -> Range<u64> {
        let records: Vec<_> = records.into_iter().map(|record| (bucket, record.0)).collect();
        self.queues.push(database, table, &records).await
    }

    /// How many records wait to be polled, in all tables.
    pub fn queued_count(&self) -> usize {
        self.queues.queued_count()
    }

    /// Waits until no record is queued.
    pub async fn drained(&self) {
        self.queues.drained().await;
    }

    /// How many polls have been answered, empty ones included. A source that is being opened asks
    /// for no buckets, which does not count.
    pub fn poll_count(&self) -> u64 {
        self.queues.poll_count()
    }

    /// The replies that held records, oldest first. Empty unless the builder asked to keep it.
    pub fn ledger(&self) -> Vec<LedgerEntry> {
        self.queues.ledger()
    }

    /// Makes the next `count` polls that find records fail after taking them, as a broken link
    /// would.
    pub fn lose_replies(&self, count: usize) {
        self.queues.lose_replies(count);
    }

    /// Finishes the calls in flight and closes both ports. The queues keep their records, and no poll
    /// that was sent before takes any afterwards.
    pub async fn stop(&self) {
        self.stop_serving().await;
    }

    /// Returns the ports, still open, if the simulator was running.
    async fn stop_serving(&self) -> Option<[Port; 2]> {
        let mut servers = self.servers.lock().await;
        let Servers { shutdown, mut tasks, ports } = servers.take()?;
        drop(shutdown);
        timeout(STOP_TIMEOUT, async { while tasks.join_next().await.is_some() {} }).await.ok();
        tasks.shutdown().await;
        self.queues.note_stop();
        Some(ports)
    }

    /// Stops if running, then listens on the same ports again.
    ///
    /// # Errors
    ///
    /// If a port was taken since [`stop`](Self::stop).
    pub async fn restart(&self) -> Result<()> {
        // Open ports stay open, as another socket could take one that is closed for a moment.
        let ports = match self.stop_serving().await {
            Some(ports) => ports.map(Port::without_waiting_clients),
            None => [
                Port::open(self.polling_address.port())?,
                Port::open(self.metadata_address.port())?,
            ],
        };
        *self.servers.lock().await = Some(self.serve(ports)?);
        Ok(())
    }

    fn serve(&self, ports: [Port; 2]) -> Result<Servers> {
        let (polling, metadata) = (ports[0].listener()?, ports[1].listener()?);
        let shutdown = CancellationToken::new();
        let mut tasks = JoinSet::new();
        tasks.spawn(self.metadata.clone().serve(metadata, shutdown.clone().cancelled_owned()));

        let service = PixelsPollingServiceServer::new(Service::new(&self.queues));
        let queues = Arc::clone(&self.queues);
        let incoming = TcpIncoming::from(polling)
            .with_nodelay(Some(true))
            .inspect_ok(move |stream| queues.note_connection(stream.peer_addr().ok()));
        let signal = shutdown.clone().cancelled_owned();
        tasks.spawn(async move {
            let served = Server::builder().serve_with_incoming_shutdown(service, incoming, signal);
            served.await.map_err(io::Error::other)
        });
        Ok(Servers { shutdown: shutdown.drop_guard(), tasks, ports })
    }
}
