//! The generated messages of the polling service.

#![allow(dead_code, missing_docs, unreachable_pub, clippy::all)]

tonic::include_proto!("sink.proto");
