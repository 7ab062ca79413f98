//! One replication connection, shared out among the tables.

mod inbox;
mod message;
mod reception;
mod switchboard;

pub(crate) use inbox::{Chunk, Item};
#[cfg(feature = "internals")]
pub(crate) use message::Message;
pub(crate) use message::Relation;
pub(crate) use reception::receive;
pub(crate) use switchboard::{Delivery, Subscription, Switchboard};
