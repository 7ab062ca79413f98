//! A database's tables, their publication and their slot.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use change_stream::{
    CancellationToken, Error, ErrorKind, IntoSource, Result, Source, TableFinder, TableName,
    async_trait,
};
use metrics::gauge;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::catalog::{Session, Table, list_tables};
use crate::error::{LACKS_RIGHT, has_code, invalid};
use crate::server::Server;
use crate::stream::receive;
use crate::wire::{identifier, literal};
use crate::{Address, PostgresSource};

const NAME_PREFIX: &str = "pixels_delta_";
/// How long the server may take to notice that the slot's last reader has gone.
const HANDOVER: Duration = Duration::from_secs(5);

/// The settings of a [`Replication`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ReplicationBuilder {
    address: Address,
    default_name: String,
    slot: Option<String>,
    publication: Option<String>,
    tables: Option<Vec<String>>,
    resnapshot: Vec<String>,
    resnapshots_all: bool,
}

impl ReplicationBuilder {
    /// Reads this slot, which is made if it is missing. The publication is then named after it, so that
    /// jobs with a slot each can share a destination.
    pub fn slot(self, name: impl Into<String>) -> Self {
        let slot = name.into();
        // A lake that has moved is given its old slot, which has the name of its old publication.
        let default_name = if slot.starts_with(NAME_PREFIX) {
            slot.clone()
        } else {
            name_after(&self.address, &slot)
        };
        Self { default_name, slot: Some(slot), ..self }
    }

    /// Reads this publication. If it exists, it says which tables there are and is never altered.
    pub fn publication(self, name: impl Into<String>) -> Self {
        Self { publication: Some(name.into()), ..self }
    }

    /// Mirrors only these, each named `schema.table` or `table`.
    pub fn tables(self, names: Vec<String>) -> Self {
        Self { tables: Some(names), ..self }
    }

    /// Starts these tables with a new copy, which replaces their rows in one commit.
    pub fn resnapshot(self, names: Vec<String>) -> Self {
        Self { resnapshot: names, ..self }
    }

    /// Starts every table with a new copy.
    pub fn resnapshot_all(self) -> Self {
        Self { resnapshots_all: true, ..self }
    }

    fn slot_name(&self) -> String {
        self.slot.clone().unwrap_or_else(|| self.default_name.clone())
    }

    fn publication_name(&self) -> String {
        self.publication.clone().unwrap_or_else(|| self.default_name.clone())
    }

    /// Checks the server, the user's rights and that nobody else reads the slot. It makes nothing yet.
    pub async fn connect(self) -> Result<Replication> {
        let (server, started) =
            (Server::open(self.address.clone(), self.slot_name()).await?, Instant::now());
        while let Some(reader) = server.slot_reader().await? {
            if started.elapsed() > HANDOVER {
                let problem = format!(
                    "the slot `{}` is in use; stop the other job or give each its own --slot, or if there is no other run: SELECT pg_terminate_backend({reader});",
                    server.slot
                );
                return Err(Error::new(ErrorKind::Conflict, problem));
            }
            sleep(HANDOVER / 100).await;
        }
        let (closing, names) =
            (CancellationToken::new(), (self.slot_name(), self.publication_name()));
        let reception =
            receive(server.session.clone(), names, server.board.clone(), closing.clone());
        Ok(Replication {
            settings: self,
            server: Arc::new(server),
            started_tables: BTreeMap::new(),
            passed_over: BTreeSet::new(),
            has_looked: false,
            closing,
            reception: AbortOnDropHandle::new(tokio::spawn(reception)),
        })
    }

    /// The tables of the publication or, until it has some, those that could be in it. It makes nothing.
    pub async fn table_names(&self) -> Result<Vec<TableName>> {
        let tables =
            list_tables(&Session::new(self.address.clone()), &self.publication_name()).await?;
        let is_published = tables.iter().any(|it| it.membership.is_some());
        let chosen = tables
            .into_iter()
            .filter(|it| if is_published { it.membership.is_some() } else { it.is_logged });
        Ok(chosen.map(|it| it.name).collect())
    }

    /// Drops the slot, so that the server keeps no WAL for it, and the publication unless it was named.
    /// Gives the slot's name if there was one.
    pub async fn drop_slot(self) -> Result<Option<String>> {
        let (session, slot) = (Session::new(self.address.clone()), self.slot_name());
        let sql = format!(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
            WHERE slot_name = {} AND database = current_database()",
            literal(&slot)
        );
        let has_existed = !session.query(sql).await?.is_empty();
        if self.publication.is_none() {
            session
                .query(format!("DROP PUBLICATION IF EXISTS {}", identifier(&self.default_name)))
                .await?;
        }
        Ok(has_existed.then_some(slot))
    }
}

fn name_after(address: &Address, what: &str) -> String {
    format!(
        "{NAME_PREFIX}{:08x}",
        crc32fast::hash(format!("{}\n{what}", address.database).as_bytes())
    )
}

/// The tables of one database, read through one slot. Dropping it ends their stream.
pub struct Replication {
    settings: ReplicationBuilder,
    server: Arc<Server>,
    /// The oid and the membership of each table that has a source.
    started_tables: BTreeMap<TableName, (u32, Option<u32>)>,
    passed_over: BTreeSet<u32>,
    has_looked: bool,
    closing: CancellationToken,
    reception: AbortOnDropHandle<()>,
}

impl Replication {
    /// `destination` says where the changes go, such as a lake's folder. The slot and the publication
    /// are named after it, so that two mirrors of a database do not meet.
    pub fn builder(address: Address, destination: &str) -> ReplicationBuilder {
        let default_name = name_after(&address, destination);
        ReplicationBuilder {
            address,
            default_name,
            slot: None,
            publication: None,
            tables: None,
            resnapshot: Vec::new(),
            resnapshots_all: false,
        }
    }

    /// Publishes the chosen tables, and gives a source for each that has had none. Call it every few
    /// seconds to take in new tables and to keep the slot's metrics current.
    ///
    /// # Errors
    ///
    /// If a table cannot be mirrored, before anything is made. Once there is a publication, such a
    /// table is passed over with a warning, unless it was asked for or is published.
    pub async fn new_tables(&mut self) -> Result<Vec<PostgresSource>> {
        let (session, publication) =
            (self.server.session.clone(), self.settings.publication_name());
        let is_published = self.check_publication().await?;
        let mut chosen = self.choose(list_tables(&session, &publication).await?, is_published)?;
        let missing: Vec<_> = chosen.iter().filter(|it| it.membership.is_none()).collect();
        if !missing.is_empty() {
            self.publish(&missing, is_published).await?;
            let mut published = list_tables(&session, &publication).await?;
            published
                .retain(|it| it.membership.is_some() && chosen.iter().any(|own| own.oid == it.oid));
            chosen = published;
        }
        self.record_metrics().await?;
        let mut sources = Vec::new();
        for table in chosen {
            let must_copy = self.settings.resnapshots_all
                || self.settings.resnapshot.iter().any(|it| table.name.is_called(it));
            self.started_tables.insert(table.name.clone(), (table.oid, table.membership));
            sources.push(PostgresSource::new(self.server.clone(), table, must_copy));
        }
        self.has_looked = true;
        Ok(sources)
    }

    /// Whether there is one. It must hold every change.
    async fn check_publication(&self) -> Result<bool> {
        let name = self.settings.publication_name();
        let sql = format!(
            "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, to_jsonb(p) ->> 'pubgencols' = 's',
                NOT pubviaroot AND EXISTS (
                    SELECT FROM pg_get_publication_tables(pubname::text) JOIN pg_class c ON c.oid = relid
                    WHERE relispartition)
            FROM pg_publication p WHERE pubname = {}",
            literal(&name)
        );
        let Some(row) = self.server.session.query(sql).await?.pop() else { return Ok(false) };
        let option = match (row.is_true(0), row.is_true(1)) {
            (false, _) => "publish = 'insert, update, delete, truncate'",
            (_, true) => "publish_generated_columns = none",
            _ if row.is_true(2) => "publish_via_partition_root = true",
            _ => return Ok(true),
        };
        Err(invalid(format!(
            "the publication does not fit; run: ALTER PUBLICATION {} SET ({option});",
            identifier(&name)
        )))
    }

    /// The tables that are to get a source now.
    fn choose(&mut self, mut tables: Vec<Table>, is_published: bool) -> Result<Vec<Table>> {
        for table in &tables {
            let is_same = |(name, known): (&TableName, &(u32, _))| match *name == table.name {
                true => *known == (table.oid, table.membership),
                false => known.0 != table.oid,
            };
            if !self.started_tables.iter().all(is_same) {
                let problem = format!(
                    "`{}` was renamed, made again or taken from the publication",
                    table.name
                );
                return Err(Error::new(ErrorKind::Conflict, problem));
            }
        }
        let settings = &self.settings;
        tables.retain(|table| match &settings.tables {
            Some(names) => names.iter().any(|name| table.name.is_called(name)),
            None if is_published && settings.publication.is_some() => table.membership.is_some(),
            None => table.is_logged,
        });
        let mut names = settings
            .tables
            .iter()
            .flatten()
            .chain(&settings.resnapshot)
            .filter(|_| !self.has_looked);
        if let Some(name) = names.find(|name| !tables.iter().any(|it| it.name.is_called(name))) {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no table `{name}` to mirror"),
            ));
        }
        let (mut chosen, mut refusals) = (Vec::new(), Vec::new());
        for table in tables.into_iter().filter(|it| !self.started_tables.contains_key(&it.name)) {
            let is_needed = !self.has_looked
                && (!is_published || settings.tables.is_some() || table.membership.is_some());
            match table.refusal(&settings.address.user) {
                None => chosen.push(table),
                Some(refusal) if is_needed => refusals.push(refusal),
                Some(refusal) if self.passed_over.insert(table.oid) => {
                    tracing::warn!("passing a table over: {refusal}")
                }
                Some(_) => {}
            }
        }
        if refusals.is_empty() {
            return Ok(chosen);
        }
        Err(invalid(format!("{}\nOr name the other tables with `--tables`", refusals.join("\n"))))
    }

    async fn publish(&self, tables: &[&Table], is_published: bool) -> Result<()> {
        let name = identifier(&self.settings.publication_name());
        let tables = tables.iter().map(|it| it.own_rows()).collect::<Vec<_>>().join(", ");
        let sql = match is_published {
            true => format!("ALTER PUBLICATION {name} ADD TABLE {tables};"),
            false => format!(
                "CREATE PUBLICATION {name} FOR TABLE {tables} WITH (publish_via_partition_root = true);"
            ),
        };
        if is_published && self.settings.publication.is_some() {
            return Err(invalid(format!("the publication lacks some tables; run: {sql}")));
        }
        match self.server.session.query(sql.clone()).await {
            Err(error) if has_code(&error, LACKS_RIGHT) && self.has_looked => {
                tracing::warn!("passing new tables over until their owner runs: {sql}");
                Ok(())
            }
            Err(error) if has_code(&error, LACKS_RIGHT) => {
                Err(invalid(format!("{error}; have the tables' owner run: {sql}")))
            }
            outcome => outcome.map(drop),
        }
    }

    async fn record_metrics(&self) -> Result<()> {
        if let Some(slot) = self.server.slot().await? {
            let (end, labels) =
                (self.server.wal_end().await?.0, [("slot", self.server.slot.clone())]);
            gauge!("pixels_postgres_lag_bytes", &labels)
                .set(end.saturating_sub(slot.confirmed.0) as f64);
            gauge!("pixels_postgres_retained_wal_bytes", &labels)
                .set(end.saturating_sub(slot.retained_from.0) as f64);
        }
        Ok(())
    }

    /// Tells the server how far the tables have committed, and lets go of the slot.
    pub async fn close(self) {
        self.closing.cancel();
        self.reception.await.ok();
    }
}

#[async_trait]
impl TableFinder for Replication {
    async fn find_new(&mut self) -> Result<Vec<(TableName, Box<dyn Source>)>> {
        Ok(self
            .new_tables()
            .await?
            .into_iter()
            .map(|it| (it.table().clone(), it.into_source()))
            .collect())
    }

    async fn close(self: Box<Self>) {
        Replication::close(*self).await;
    }
}

impl fmt::Debug for Replication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replication").field("settings", &self.settings).finish_non_exhaustive()
    }
}
