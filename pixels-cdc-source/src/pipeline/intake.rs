//! Frames for the decoder: first those in the spool, then new replies once they are spooled.

use std::{pin::pin, time::Duration};

use futures::{StreamExt, stream};
use tokio::{sync::mpsc, time::timeout};

use super::Context;
use crate::{
    Error, Result,
    backoff::Backoff,
    blocking::off_thread,
    client::Client,
    poll::{Ending, Reply, start_lanes},
    spool::{Frame, SegmentRange, Spool},
};

/// In an object store a segment is one small write, so reading them one by one would be slow.
const CONCURRENT_SEGMENT_READS: usize = 4;
const FULL_SPOOL_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Intake {
    context: Context,
    last_offset: u64,
    frames: mpsc::UnboundedSender<Frame>,
}

impl Intake {
    pub(super) fn new(
        context: Context,
        last_offset: u64,
        frames: mpsc::UnboundedSender<Frame>,
    ) -> Self {
        Self { context, last_offset, frames }
    }

    pub(super) async fn run(mut self, client: Client) -> Result<()> {
        let shared = self.context.shared.clone();
        if let Some(spool) = &shared.spool {
            let replayed = shared.abandoned.run_until_cancelled(self.replay(spool)).await;
            replayed.transpose()?;
            if self.last_offset < spool.last_offset() || shared.stopping.is_cancelled() {
                return Ok(());
            }
            self.context.keep_trying(|| spool.mark_running()).await?;
        }

        let done = shared.stopping.child_token();
        let (mut lanes, mut replies) =
            start_lanes(&shared, client, self.context.ending, done.clone());
        let mut result = self.spool_replies(&mut replies).await;
        if let Err(error) = &result {
            done.cancel();
            drop(replies);
            shared.stats().possible_gaps += 1;
            shared.spool.iter().for_each(|spool| spool.mark_gap());
            tracing::warn!(table = shared.table_name, %error, "possible gap: replies were not spooled");
        }
        while let Some(ended) = lanes.join_next().await {
            result = result.and(ended.unwrap_or_else(|error| Err(Error::internal(error))));
        }
        result
    }

    async fn replay(&mut self, spool: &Spool) -> Result<()> {
        let Context { shared, ending } = self.context.clone();
        let patience = shared.settings.give_up_after;
        let reads = stream::iter(spool.segments_after(self.last_offset))
            .map(|segment| read_patiently(spool, segment, patience));
        let mut reads = pin!(reads.buffered(CONCURRENT_SEGMENT_READS));
        while let Some(frames) = reads.next().await {
            for frame in frames? {
                if ending == Ending::AfterOneBatch && shared.progress.has_admitted_a_batch() {
                    return Ok(());
                }
                if frame.last_offset() > self.last_offset {
                    shared.progress.room(|| true).await;
                    self.admit(frame);
                }
            }
        }
        Ok(())
    }

    /// Writes all the replies that are waiting as one frame, until the lanes have ended.
    async fn spool_replies(&mut self, replies: &mut mpsc::UnboundedReceiver<Reply>) -> Result<()> {
        let shared = self.context.shared.clone();
        loop {
            let mut group = Vec::new();
            match timeout(FULL_SPOOL_CHECK_INTERVAL, replies.recv_many(&mut group, usize::MAX))
                .await
            {
                Ok(0) => return Ok(()),
                Ok(_) => {}
                Err(_) => {
                    if shared.spool.as_ref().is_some_and(|spool| !spool.has_room()) {
                        self.context.make_room().await;
                    }
                    continue;
                }
            }
            let (bytes, lanes): (Vec<_>, Vec<_>) =
                group.into_iter().map(|reply| (reply.bytes, reply.spooled)).unzip();
            let first_offset = self.last_offset.saturating_add(1);
            let frame = off_thread(move || Frame::of(first_offset, &bytes)).await?;
            if let Some(spool) = &shared.spool {
                self.context.keep_trying(|| spool.append(&frame)).await?;
                // Lanes wait while a write is failing.
                shared.progress.wake();
            }
            self.admit(frame);
            for lane in lanes {
                lane.send(()).ok();
            }
        }
    }

    fn admit(&mut self, frame: Frame) {
        self.last_offset = frame.last_offset();
        self.context.shared.progress.admit(&frame);
        // If decoding has ended, the frame stays in the spool.
        self.frames.send(frame).ok();
    }
}

async fn read_patiently(
    spool: &Spool,
    segment: SegmentRange,
    patience: Option<Duration>,
) -> Result<Vec<Frame>> {
    let mut backoff = Backoff::default();
    loop {
        match spool.read(segment).await {
            Err(error) if error.is_retryable() => {
                tracing::warn!(%error, "cannot read the spool");
                tokio::time::sleep(backoff.after_failure(patience).ok_or(error)?).await;
            }
            read => return read,
        }
    }
}
