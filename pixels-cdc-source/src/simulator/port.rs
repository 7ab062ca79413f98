//! A loopback port that stays open while the servers behind it come and go.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
};

use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Port {
    pub(super) address: SocketAddr,
    socket: TcpListener,
}

impl Port {
    /// Listens on `number`, or on any free port if it is 0.
    pub(super) fn open(number: u16) -> Result<Self> {
        let wanted = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let open = || {
            let socket = TcpListener::bind(wanted)?;
            socket.set_nonblocking(true)?;
            Ok(Self { address: socket.local_addr()?, socket })
        };
        open().map_err(|error| cannot_listen(wanted, &error))
    }

    /// A listener for one server. Dropping it leaves the port open.
    pub(super) fn listener(&self) -> Result<tokio::net::TcpListener> {
        let listener = self.socket.try_clone().and_then(tokio::net::TcpListener::from_std);
        listener.map_err(|error| cannot_listen(self.address, &error))
    }

    /// Hangs up on the clients that no server has accepted, as closing the port would.
    pub(super) fn without_waiting_clients(self) -> Self {
        while self.socket.accept().is_ok() {}
        self
    }
}

fn cannot_listen(address: SocketAddr, error: &io::Error) -> Error {
    Error::Listen { address: address.to_string(), reason: error.to_string() }
}
