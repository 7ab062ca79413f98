//! One poll, undecoded.

use std::sync::Arc;

use crate::{
    Error, RawRecord, Result, Shard, SpoolLocation,
    client::Client,
    spool::{Claim, Spool, SpoolOptions},
    wire::Frame,
};

/// Polls `buckets` once and returns the records as they came. No table definition is needed.
///
/// **The records leave the server for good.** With a `spool` they stay in it, and the next stream
/// on that spool yields them. Dropping the future may lose the reply.
///
/// # Errors
///
/// If the bucket list is empty, the spool cannot be opened or written, or the poll fails.
pub async fn pull(
    endpoint: &str,
    database: &str,
    table: &str,
    buckets: &[i32],
    spool: Option<&SpoolLocation>,
) -> Result<Vec<RawRecord>> {
    if buckets.is_empty() {
        return Err(Error::invalid("bucket list", "it is empty; name at least one bucket"));
    }
    let client = Client::connect(&Default::default(), endpoint, database, table).await?;
    let frame = match spool {
        None => Frame::of(1, &[client.poll(buckets).await.map_err(|failure| failure.error)?]),
        Some(location) => {
            let options = SpoolOptions::default();
            let claim = Claim { location, database, table, shard: Shard::WHOLE, options };
            let (spool, handover) = claim.acquire().await?;
            let polled = match handover.finish().await {
                Ok(()) => poll_into(&spool, &client, buckets).await,
                Err(error) => Err(error),
            };
            let closed = spool.close().await;
            let frame = polled?;
            closed?;
            frame
        }
    };
    Ok(frame.records().map(|(_, record)| RawRecord(frame.payload.slice_ref(record))).collect())
}

async fn poll_into(spool: &Arc<Spool>, client: &Client, buckets: &[i32]) -> Result<Frame> {
    spool.mark_running().await?;
    spool.prepare_for_reply().await?;
    let reply = client.poll(buckets).await.map_err(|failure| {
        if failure.may_have_lost_records {
            spool.mark_gap();
        }
        failure.error
    })?;
    let frame = Frame::of(spool.last_offset() + 1, &[reply]);
    if frame.record_count > 0 {
        spool.append(&frame).await.inspect_err(|_| spool.mark_gap())?;
    }
    Ok(frame)
}
