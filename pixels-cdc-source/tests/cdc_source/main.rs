//! Tests through the public API, most of them over gRPC against the simulator.

mod arbitrary_bytes;
mod bad_records;
mod decoding;
mod forms;
mod pipeline;
mod polling;
mod shards;
mod spool;
mod spool_in_store;
mod support;
mod triggers;
