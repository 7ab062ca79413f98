//! One connection for the short queries of all tables.

use std::sync::Arc;

use change_stream::{Error, ErrorKind, Result};
use tokio::sync::Mutex;

use crate::wire::{Address, Connection, Purpose, Row};

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) address: Arc<Address>,
    connection: Arc<Mutex<Option<Connection>>>,
}

impl Session {
    pub(crate) fn new(address: Address) -> Self {
        Self { address: Arc::new(address), connection: Arc::default() }
    }

    /// It runs as a task, so that a caller who is not polled holds up no other.
    pub(crate) async fn query(&self, sql: String) -> Result<Vec<Row>> {
        let session = self.clone();
        let task = tokio::spawn(async move {
            let mut idle = session.connection.lock().await;
            let mut connection = match idle.take() {
                Some(connection) => connection,
                None => session.address.connect(Purpose::Queries).await?,
            };
            let rows = connection.query(&sql).await?;
            *idle = Some(connection);
            Ok(rows)
        });
        task.await.unwrap_or_else(|panic| Err(Error::new(ErrorKind::Internal, panic)))
    }

    /// The first row. Without one, all its values are NULL.
    pub(crate) async fn query_one(&self, sql: String) -> Result<Row> {
        Ok(self.query(sql).await?.into_iter().next().unwrap_or_default())
    }
}
