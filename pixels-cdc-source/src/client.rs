//! The gRPC client of the polling service. It hands replies over undecoded.

use std::{error::Error as _, time::Duration};

use bytes::{Buf, Bytes};
use pixels_metadata::Transport;
use prost::Message;
use tokio::time::timeout;
use tonic::{
    Code, ConnectError, Request, Status,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    codegen::http::uri::PathAndQuery,
    transport::Channel,
};

use crate::{Error, MAX_REPLY_BYTES, Result, proto::PollRequest};

const POLL_PATH: &str = "/sink.proto.PixelsPollingService/PollEvents";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long, because the reply to a poll that is given up is lost.
const POLL_TIMEOUT: Duration = Duration::from_secs(120);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(30);
/// Wide enough that a reply of usual size never waits for flow control.
const STREAM_WINDOW_BYTES: u32 = 8 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;

/// Polls one table. Clones share a connection, which is made again after it breaks.
#[derive(Clone, Debug)]
pub(crate) struct Client {
    endpoint: String,
    database: String,
    table: String,
    channel: Channel,
}

#[derive(Debug)]
pub(crate) struct PollFailure {
    pub(crate) error: Error,
    /// Whether the request may have reached the queues.
    pub(crate) may_have_lost_records: bool,
}

impl Client {
    /// Connects, and makes sure that it is the polling service that answers.
    pub(crate) async fn connect(
        transport: &Transport,
        endpoint: &str,
        database: &str,
        table: &str,
    ) -> Result<Self> {
        let address = transport.endpoint(endpoint).ok_or_else(|| {
            let reason = format!("`{endpoint}` is not of the form `http://host:port` or, with the `tls` feature, `https://host:port`");
            Error::invalid("address of the polling service", reason)
        })?;
        let channel = address
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(Some(KEEPALIVE_INTERVAL))
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .connect_lazy();
        let (endpoint, database, table) = (endpoint.into(), database.into(), table.into());
        let client = Self { endpoint, database, table, channel };
        // A poll of no buckets takes nothing.
        client.poll_within(&[], CONNECT_TIMEOUT).await.map_err(|failure| failure.error)?;
        Ok(client)
    }

    /// Takes records off the server for good, and returns them as a `PollResponse` message.
    pub(crate) async fn poll(&self, buckets: &[i32]) -> Result<Bytes, PollFailure> {
        self.poll_within(buckets, POLL_TIMEOUT).await
    }

    async fn poll_within(&self, buckets: &[i32], limit: Duration) -> Result<Bytes, PollFailure> {
        let request = Request::new(PollRequest {
            schema_name: self.database.clone(),
            table_name: self.table.clone(),
            buckets: buckets.to_vec(),
        });
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(MAX_REPLY_BYTES);
        let call = async {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            grpc.unary(request, PathAndQuery::from_static(POLL_PATH), RawReplies).await
        };
        let too_late = |_| Err(Status::deadline_exceeded(format!("no reply within {limit:?}")));
        match timeout(limit, call).await.unwrap_or_else(too_late) {
            Ok(reply) => Ok(reply.into_inner()),
            Err(status) => Err(self.failure(&status)),
        }
    }

    fn failure(&self, status: &Status) -> PollFailure {
        let causes = || std::iter::successors(status.source(), |&cause| cause.source());
        let reason = Transport::describe(status);
        let endpoint = self.endpoint.clone();
        if status.code() == Code::Unimplemented {
            let error = Error::UnexpectedReply { endpoint, reason };
            return PollFailure { error, may_have_lost_records: false };
        }
        PollFailure {
            error: Error::Unreachable { endpoint, reason },
            may_have_lost_records: !causes().any(|cause| cause.is::<ConnectError>()),
        }
    }
}

/// Leaves a reply as bytes, so that nothing can fail on it before it is spooled.
#[derive(Clone, Copy, Debug)]
struct RawReplies;

impl Codec for RawReplies {
    type Encode = PollRequest;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for RawReplies {
    type Item = PollRequest;
    type Error = Status;

    fn encode(&mut self, request: PollRequest, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        request.encode(out).map_err(|error| Status::internal(error.to_string()))
    }
}

impl Decoder for RawReplies {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, reply: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(reply.copy_to_bytes(reply.remaining())))
    }
}
