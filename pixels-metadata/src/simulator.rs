//! An in-process stand-in for the metadata service.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use tokio::net::TcpListener;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use crate::{
    TableDefinition,
    proto::{
        self,
        metadata_service_server::{MetadataService, MetadataServiceServer},
    },
};

/// Keeps column ids apart from positions, as they are on a real server.
const FIRST_COLUMN_ID: u64 = 301;

/// Serves table definitions over real gRPC, as the Pixels metadata service does: look-ups are
/// case-sensitive, and failures arrive in the reply's header. Clones share their tables.
#[derive(Clone, Debug, Default)]
pub struct MetadataSimulator {
    /// A table's id is its position here.
    tables: Arc<Mutex<Vec<Entry>>>,
}

#[derive(Clone, Debug)]
struct Entry {
    table: Arc<TableDefinition>,
    has_index: bool,
}

impl Entry {
    fn is(&self, database: &str, table: &str) -> bool {
        self.table.database() == database && self.table.name() == table
    }
}

impl MetadataSimulator {
    /// Adds a table, or replaces the one that has its name.
    pub fn set_table(&self, table: Arc<TableDefinition>) {
        let mut tables = self.tables();
        let known = tables.iter().position(|entry| entry.is(table.database(), table.name()));
        let entry = Entry { table, has_index: true };
        match known {
            Some(id) => tables[id] = entry,
            None => tables.push(entry),
        }
    }

    /// Reports no primary index for a table until it is set again.
    pub fn drop_primary_index(&self, database: &str, table: &str) {
        if let Some(entry) = self.tables().iter_mut().find(|entry| entry.is(database, table)) {
            entry.has_index = false;
        }
    }

    /// Answers on `listener` until `shutdown` completes and the calls in flight have finished.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()> + Send,
    ) -> io::Result<()> {
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        Server::builder()
            .serve_with_incoming_shutdown(
                MetadataServiceServer::new(Service(self)),
                incoming,
                shutdown,
            )
            .await
            .map_err(io::Error::other)
    }

    fn tables(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tables_in(&self, database: &str) -> Result<Vec<proto::Table>, i32> {
        let tables: Vec<_> = (0..)
            .zip(self.tables().iter())
            .filter(|(_, entry)| entry.table.database() == database)
            .map(|(id, entry)| proto::Table { id, name: entry.table.name().to_owned() })
            .collect();
        if tables.is_empty() { Err(proto::NO_SCHEMA) } else { Ok(tables) }
    }

    fn table(&self, database: &str, name: &str) -> Result<proto::Table, i32> {
        let mut tables = self.tables_in(database)?.into_iter();
        tables.find(|table| table.name == name).ok_or(proto::NO_TABLE)
    }

    fn columns(&self, database: &str, table: &str) -> Result<Vec<proto::Column>, i32> {
        let tables = self.tables();
        let entry = tables.iter().find(|entry| entry.is(database, table));
        let columns = entry.ok_or(proto::NO_COLUMNS)?.table.columns();
        Ok((FIRST_COLUMN_ID..)
            .zip(columns)
            .map(|(id, column)| proto::Column {
                id,
                name: column.name().to_owned(),
                r#type: column.pixels_type().to_string(),
            })
            .collect())
    }

    fn primary_index(&self, table_id: u64) -> Result<proto::SinglePointIndex, i32> {
        let tables = self.tables();
        let entry = tables.get(table_id as usize).filter(|entry| entry.has_index);
        let positions = entry.ok_or(proto::NO_PRIMARY_INDEX)?.table.key_positions();
        let ids = positions.iter().map(|&at| FIRST_COLUMN_ID + at as u64).collect();
        Ok(proto::SinglePointIndex {
            id: table_id,
            key_columns: serde_json::to_string(&proto::KeyColumns { ids }).unwrap_or_default(),
            primary: true,
            unique: true,
        })
    }
}

/// Keeps the generated trait out of the public API.
struct Service(MetadataSimulator);

#[async_trait]
impl MetadataService for Service {
    async fn get_table(
        &self,
        request: Request<proto::GetTableRequest>,
    ) -> Result<Response<proto::GetTableResponse>, Status> {
        let request = request.into_inner();
        let found = self.0.table(&request.schema_name, &request.table_name);
        Ok(Response::new(proto::GetTableResponse {
            header: header(request.header, &found),
            table: found.ok(),
        }))
    }

    async fn get_tables(
        &self,
        request: Request<proto::GetTablesRequest>,
    ) -> Result<Response<proto::GetTablesResponse>, Status> {
        let request = request.into_inner();
        let found = self.0.tables_in(&request.schema_name);
        Ok(Response::new(proto::GetTablesResponse {
            header: header(request.header, &found),
            tables: found.unwrap_or_default(),
        }))
    }

    async fn get_columns(
        &self,
        request: Request<proto::GetColumnsRequest>,
    ) -> Result<Response<proto::GetColumnsResponse>, Status> {
        let request = request.into_inner();
        let found = self.0.columns(&request.schema_name, &request.table_name);
        Ok(Response::new(proto::GetColumnsResponse {
            header: header(request.header, &found),
            columns: found.unwrap_or_default(),
        }))
    }

    async fn get_primary_index(
        &self,
        request: Request<proto::GetPrimaryIndexRequest>,
    ) -> Result<Response<proto::GetPrimaryIndexResponse>, Status> {
        let request = request.into_inner();
        let found = self.0.primary_index(request.table_id);
        Ok(Response::new(proto::GetPrimaryIndexResponse {
            header: header(request.header, &found),
            index: found.ok(),
        }))
    }
}

fn header<T>(
    request: Option<proto::RequestHeader>,
    found: &Result<T, i32>,
) -> Option<proto::ResponseHeader> {
    let (error_code, error_msg) = match found {
        Ok(_) => (0, String::new()),
        Err(code) => (*code, "not found".to_owned()),
    };
    Some(proto::ResponseHeader { token: request.unwrap_or_default().token, error_code, error_msg })
}
