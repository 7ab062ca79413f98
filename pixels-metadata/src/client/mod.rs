//! The gRPC client of the metadata service.

mod reply;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint},
};

use crate::{
    Catalog, Error, Result, TableDefinition, Transport,
    proto::{self, metadata_service_client::MetadataServiceClient},
};
use reply::Lookup;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A [`Catalog`] that asks the Pixels metadata service every time.
///
/// It connects on first use and again after a failure. Each call to the service may take 30
/// seconds, and is not retried. Names are case-sensitive.
#[derive(Clone, Debug)]
pub struct MetadataClient {
    address: String,
    endpoint: Endpoint,
    /// Made on first use, because making it needs a runtime and `new` should not.
    channel: OnceLock<Channel>,
}

impl MetadataClient {
    /// A client of the service at `endpoint`, such as `http://localhost:18888`.
    ///
    /// # Errors
    ///
    /// If the address is malformed. Whether anything listens there shows at the first look-up.
    pub fn new(endpoint: impl Into<String>) -> Result<Self> {
        Self::over(&Transport::default(), endpoint.into())
    }

    /// As [`new`](Self::new), with the certificates for an `https://` endpoint in place of the system's.
    #[cfg(feature = "tls")]
    pub fn with_tls(endpoint: impl Into<String>, config: crate::ClientTlsConfig) -> Result<Self> {
        Self::over(&Transport::with_tls(config), endpoint.into())
    }

    fn over(transport: &Transport, address: String) -> Result<Self> {
        let Some(endpoint) = transport.endpoint(&address) else {
            return Err(Error::InvalidEndpoint { endpoint: address });
        };
        let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT);
        Ok(Self { address, endpoint, channel: OnceLock::new() })
    }

    fn service(&self) -> MetadataServiceClient<Channel> {
        let channel = self.channel.get_or_init(|| self.endpoint.connect_lazy());
        MetadataServiceClient::new(channel.clone())
    }

    fn unwrap_reply<T>(&self, reply: Result<tonic::Response<T>, Status>) -> Result<T> {
        reply.map(tonic::Response::into_inner).map_err(|status| {
            let endpoint = self.address.clone();
            let reason = Transport::describe(&status);
            match status.code() {
                Code::Unimplemented => Error::UnexpectedReply { endpoint, reason },
                _ => Error::Unreachable { endpoint, reason },
            }
        })
    }

    async fn table_id(&self, lookup: Lookup<'_>) -> Result<u64> {
        let request = proto::GetTableRequest {
            header: fresh_header(),
            schema_name: lookup.database.to_owned(),
            table_name: lookup.table.to_owned(),
        };
        let reply = self.unwrap_reply(self.service().get_table(request).await)?;
        lookup.check(reply.header)?;
        let table = reply.table.ok_or_else(|| Error::UnexpectedReply {
            endpoint: self.address.clone(),
            reason: "it reports success but holds no table".to_owned(),
        })?;
        Ok(table.id)
    }

    async fn columns(&self, lookup: Lookup<'_>) -> Result<Vec<proto::Column>> {
        let request = proto::GetColumnsRequest {
            header: fresh_header(),
            schema_name: lookup.database.to_owned(),
            table_name: lookup.table.to_owned(),
        };
        let reply = self.unwrap_reply(self.service().get_columns(request).await)?;
        lookup.check(reply.header)?;
        Ok(reply.columns)
    }

    async fn primary_index(
        &self,
        lookup: Lookup<'_>,
        table_id: u64,
    ) -> Result<Option<proto::SinglePointIndex>> {
        let request = proto::GetPrimaryIndexRequest { header: fresh_header(), table_id };
        let reply = self.unwrap_reply(self.service().get_primary_index(request).await)?;
        lookup.check(reply.header)?;
        Ok(reply.index)
    }
}

#[async_trait]
impl Catalog for MetadataClient {
    async fn table(&self, database: &str, table: &str) -> Result<Arc<TableDefinition>> {
        check_name(database)?;
        check_name(table)?;
        let lookup = Lookup { database, table };
        // Only this call tells a missing database from a missing table, so it goes first.
        let table_id = self.table_id(lookup).await?;
        let columns = self.columns(lookup).await?;
        let index = self.primary_index(lookup, table_id).await?;
        lookup.definition(&columns, index).map(Arc::new)
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        check_name(database)?;
        let request =
            proto::GetTablesRequest { header: fresh_header(), schema_name: database.to_owned() };
        let reply = self.unwrap_reply(self.service().get_tables(request).await)?;
        Lookup { database, table: "*" }.check(reply.header)?;
        Ok(reply.tables.into_iter().map(|table| table.name).collect())
    }
}

fn fresh_header() -> Option<proto::RequestHeader> {
    Some(proto::RequestHeader { token: uuid::Uuid::new_v4().to_string() })
}

/// The server pastes names into SQL.
fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains(['\'', '"', '`', '\\']) {
        return Err(Error::InvalidName { name: name.to_owned() });
    }
    Ok(())
}
