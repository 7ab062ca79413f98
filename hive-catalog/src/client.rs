//! The metastore's calls. The field ids are those of Hive's `hive_metastore.thrift`.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::table::{NO_STATISTICS, Table};
use crate::thrift::{Reply, Value, encode_call, read_reply};
use crate::{Error, Result};

const CONNECT_TIME: Duration = Duration::from_secs(5);
const CALL_TIME: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: u64 = 8 << 20;

pub(crate) struct Client {
    address: String,
    stream: BufReader<TcpStream>,
}

impl Client {
    /// Connects to the first of `addresses` that answers.
    pub(crate) async fn connect(addresses: &[String]) -> Result<Self> {
        let mut failure = Error::Address;
        for address in addresses.iter().cloned() {
            match within(CONNECT_TIME, TcpStream::connect(&address)).await {
                Ok(stream) => return Ok(Self { address, stream: BufReader::new(stream) }),
                Err(cause) => failure = Error::Unreachable { address, cause },
            }
        }
        Err(failure)
    }

    pub(crate) async fn table(&mut self, database: &str, name: &str) -> Result<Option<Table>> {
        const NO_SUCH_OBJECT: i16 = 2;
        let request = Value::of([(1, database.into()), (2, name.into())]);
        let found = self.call("get_table_req", Value::of([(1, request)]), Some(NO_SUCH_OBJECT));
        Ok(found.await?.and_then(|result| result.field(1).cloned()).map(Table))
    }

    /// It is no error if another client has been faster.
    pub(crate) async fn create_table(&mut self, table: Table) -> Result<()> {
        const ALREADY_EXISTS: i16 = 1;
        self.call("create_table", Value::of([(1, table.0)]), Some(ALREADY_EXISTS)).await.map(drop)
    }

    pub(crate) async fn alter_table(
        &mut self,
        database: &str,
        name: &str,
        table: Table,
    ) -> Result<()> {
        let context = Value::of([(1, Value::properties(&[NO_STATISTICS]))]);
        let arguments =
            Value::of([(1, database.into()), (2, name.into()), (3, table.0), (4, context)]);
        self.call("alter_table_with_environment_context", arguments, None).await.map(drop)
    }

    /// It asks first, since a user may have the right to create tables and not databases.
    pub(crate) async fn ensure_database(&mut self, name: &str) -> Result<()> {
        const NO_SUCH_OBJECT: i16 = 1;
        const ALREADY_EXISTS: i16 = 1;
        let by_name = Value::of([(1, name.into())]);
        if self.call("get_database", by_name, Some(NO_SUCH_OBJECT)).await?.is_none() {
            let database = Value::of([(1, name.into()), (4, Value::properties(&[]))]);
            self.call("create_database", Value::of([(1, database)]), Some(ALREADY_EXISTS)).await?;
        }
        Ok(())
    }

    /// `None` if the call returns nothing, or throws the exception with the id `harmless`.
    async fn call(
        &mut self,
        call: &'static str,
        arguments: Value,
        harmless: Option<i16>,
    ) -> Result<Option<Value>> {
        let exchange = async {
            self.stream.write_all(&encode_call(call, &arguments)).await?;
            read_reply(&mut (&mut self.stream).take(MAX_REPLY_BYTES)).await
        };
        let reply = within(CALL_TIME, exchange).await;
        let exception = match reply.map_err(|cause| self.unreachable(cause))? {
            Reply::Failed(exception) => Value::Struct(exception),
            Reply::Returned(mut fields) => match fields.pop_first() {
                Some((0, result)) => return Ok(Some(result)),
                Some((id, exception)) if Some(id) != harmless => exception,
                _ => return Ok(None),
            },
        };
        let message = exception.field(1).and_then(Value::text).unwrap_or("it gives no reason");
        Err(Error::Refused { call, message: message.to_owned() })
    }

    fn unreachable(&self, cause: io::Error) -> Error {
        let cause = match cause.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other(
                "it has closed the connection, as one does that needs Kerberos or TLS",
            ),
            _ => cause,
        };
        Error::Unreachable { address: self.address.clone(), cause }
    }
}

async fn within<T>(time: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(time, work).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}
