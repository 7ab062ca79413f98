//! Messages and simple queries on an open connection.

use std::io;
use std::str::FromStr;

use bytes::{Buf, Bytes, BytesMut};
use change_stream::{Error, Result};
use postgres_protocol::message::backend::Header;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Reader;
use crate::error::{ServerError, invalid, malformed, unavailable};

const READ_BYTES: usize = 256 << 10;

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

/// After an error it is of no more use.
pub(crate) struct Connection {
    socket: Box<dyn Socket>,
    input: BytesMut,
}

/// A row of a result, as text.
#[derive(Debug, Default)]
pub(crate) struct Row(Vec<Option<String>>);

impl Row {
    pub(crate) fn text(&self, column: usize) -> Option<&str> {
        self.0.get(column)?.as_deref()
    }

    pub(crate) fn get<T: FromStr>(&self, column: usize) -> Result<T> {
        self.text(column).and_then(|text| text.parse().ok()).ok_or_else(|| malformed("result"))
    }

    pub(crate) fn is_true(&self, column: usize) -> bool {
        self.text(column) == Some("t")
    }
}

impl Connection {
    pub(super) fn new(socket: Box<dyn Socket>) -> Self {
        Self { socket, input: BytesMut::new() }
    }

    pub(crate) async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<()> {
        let mut output = BytesMut::new();
        write(&mut output).map_err(invalid)?;
        self.socket.write_all(&output).await.map_err(lost)?;
        self.socket.flush().await.map_err(lost)
    }

    /// The tag and the body of the next message, if it has arrived.
    pub(crate) fn buffered(&mut self) -> Result<Option<(u8, Bytes)>> {
        let Some(header) = Header::parse(&self.input).map_err(|_| malformed("message"))? else {
            return Ok(None);
        };
        if self.input.len() <= header.len() as usize {
            return Ok(None);
        }
        let mut body = self.input.split_to(header.len() as usize + 1).freeze();
        body.advance(5);
        match header.tag() {
            b'E' => Err(ServerError::parse(&body).into()),
            tag => Ok(Some((tag, body))),
        }
    }

    /// Waits for more bytes. Dropping the future loses none.
    pub(crate) async fn fill(&mut self) -> Result<()> {
        if self.input.capacity() - self.input.len() < READ_BYTES / 4 {
            self.input.reserve(READ_BYTES);
        }
        match self.socket.read_buf(&mut self.input).await.map_err(lost)? {
            0 => Err(unavailable("Postgres has closed the connection")),
            _ => Ok(()),
        }
    }

    pub(crate) async fn receive(&mut self) -> Result<(u8, Bytes)> {
        loop {
            match self.buffered()? {
                Some(message) => return Ok(message),
                None => self.fill().await?,
            }
        }
    }

    /// Sends `sql`, and leaves its messages to the caller.
    pub(crate) async fn start(&mut self, sql: &str) -> Result<()> {
        self.send(|output| frontend::query(sql, output)).await
    }

    pub(crate) async fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.start(sql).await?;
        self.rows().await
    }

    /// The rows that come before the server is ready again.
    pub(crate) async fn rows(&mut self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        loop {
            match self.receive().await? {
                (b'Z', _) => return Ok(rows),
                (b'D', body) => {
                    let mut body = Reader(&body);
                    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
                    let values = (0..body.u16()?).map(|_| Ok(body.counted()?.map(text)));
                    rows.push(Row(values.collect::<Result<_>>()?));
                }
                _ => {}
            }
        }
    }

    /// The first row of `sql`. Without one, all its values are NULL.
    pub(crate) async fn query_one(&mut self, sql: &str) -> Result<Row> {
        Ok(self.query(sql).await?.into_iter().next().unwrap_or_default())
    }
}

pub(super) fn lost(cause: io::Error) -> Error {
    unavailable(format!("the connection to Postgres failed: {cause}"))
}
