//! Opens a connection.

use std::io;

use bytes::BytesMut;
use change_stream::Result;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio_rustls::rustls::pki_types::ServerName;

use super::connection::{Socket, lost};
use super::tls::TlsMode;
use super::{Address, Connection, Reader};
use crate::error::{invalid, unavailable};

/// They fix how values are spelt, and keep a role's own settings from hiding rows or ending a copy.
const SETTINGS: [(&str, &str); 11] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("IntervalStyle", "postgres"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("search_path", "pg_catalog"),
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("jit", "off"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Queries,
    Replication,
}

impl Address {
    pub(crate) async fn connect(&self, purpose: Purpose) -> Result<Connection> {
        let outcome = tokio::time::timeout(self.timeout, self.log_in(purpose)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(unavailable("there is no answer")));
        outcome.map_err(|error| error.context(format!("cannot connect to {self}")))
    }

    async fn log_in(&self, purpose: Purpose) -> Result<Connection> {
        let mut connection = Connection::new(self.open_socket().await?);
        let mut parameters = vec![
            ("user", self.user.as_str()),
            ("database", self.database.as_str()),
            ("application_name", self.application.as_str()),
        ];
        parameters.extend(SETTINGS);
        parameters.extend((purpose == Purpose::Replication).then_some(("replication", "database")));
        connection.send(|output| frontend::startup_message(parameters, output)).await?;
        self.authenticate(&mut connection).await?;
        connection.rows().await?;
        Ok(connection)
    }

    async fn open_socket(&self) -> Result<Box<dyn Socket>> {
        #[cfg(unix)]
        if self.host.starts_with('/') {
            let path = format!("{}/.s.PGSQL.{}", self.host, self.port);
            return Ok(Box::new(tokio::net::UnixStream::connect(path).await.map_err(lost)?));
        }
        let mut socket = self.open_tcp().await.map_err(lost)?;
        if self.tls.mode == TlsMode::Disable {
            return Ok(Box::new(socket));
        }
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await.map_err(lost)?;
        match socket.read_u8().await.map_err(lost)? {
            b'S' => {}
            b'N' if self.tls.mode == TlsMode::Prefer => return Ok(Box::new(socket)),
            b'N' => return Err(invalid("the server has no TLS, which `sslmode` asks for")),
            _ => return Err(unavailable("the server does not answer as Postgres would")),
        }
        let name = ServerName::try_from(self.host.clone()).map_err(invalid)?;
        match self.tls.connector()?.connect(name, socket).await {
            Ok(socket) => Ok(Box::new(socket)),
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                Err(invalid(format!("TLS failed: {cause}")))
            }
            Err(cause) => Err(lost(cause)),
        }
    }

    async fn open_tcp(&self) -> io::Result<TcpStream> {
        let mut failure = io::Error::other("the host has no address");
        for address in lookup_host((self.host.as_str(), self.port)).await? {
            let attempt = async {
                let socket =
                    if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
                socket.set_keepalive(true)?;
                socket.set_nodelay(true)?;
                socket.connect(address).await
            };
            match attempt.await {
                Ok(socket) => return Ok(socket),
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }

    async fn authenticate(&self, connection: &mut Connection) -> Result<()> {
        let password = || {
            let missing =
                || invalid("the server wants a password; set PGPASSWORD or use ~/.pgpass");
            self.password.as_deref().map(str::as_bytes).ok_or_else(missing)
        };
        let mut scram: Option<ScramSha256> = None;
        loop {
            let (b'R', body) = connection.receive().await? else { continue };
            let mut body = Reader(&body);
            match (body.u32()?, &mut scram) {
                // A server that began SCRAM must first prove that it knows the password too.
                (0, None) => return Ok(()),
                (3, None) => {
                    let password = password()?;
                    connection.send(|output| frontend::password_message(password, output)).await?;
                }
                (5, None) => {
                    let hash = md5_hash(self.user.as_bytes(), password()?, body.array()?);
                    connection
                        .send(|output| frontend::password_message(hash.as_bytes(), output))
                        .await?;
                }
                (10, None) => {
                    let exchange = ScramSha256::new(password()?, ChannelBinding::unsupported());
                    let first = exchange.message();
                    connection
                        .send(|output| {
                            frontend::sasl_initial_response(SCRAM_SHA_256, first, output)
                        })
                        .await?;
                    scram = Some(exchange);
                }
                (11, Some(exchange)) => {
                    exchange.update(body.0).map_err(invalid)?;
                    connection
                        .send(|output| frontend::sasl_response(exchange.message(), output))
                        .await?;
                }
                (12, Some(exchange)) => {
                    exchange.finish(body.0).map_err(invalid)?;
                    scram = None;
                }
                _ => {
                    return Err(invalid(
                        "the server wants a kind of login other than a password or a certificate",
                    ));
                }
            }
        }
    }
}
