//! Talking to the server.
//!
//! The usual clients cannot open a replication connection, and those that can cannot export a slot's
//! snapshot. So this is a thin client on `postgres-protocol`.

mod address;
mod connection;
mod login;
mod password_file;
mod reader;
mod tls;

pub use address::Address;
pub(crate) use connection::{Connection, Row};
pub(crate) use login::Purpose;
pub(crate) use postgres_protocol::escape::{
    escape_identifier as identifier, escape_literal as literal,
};
pub(crate) use reader::{Lsn, Reader};
