//! Frames for the decoder: first those in the spool, then new replies once they are spooled.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use super::spooling::Spooling;
use crate::{
    Error, Result,
    blocking::off_thread,
    client::Client,
    handle::Shared,
    poll::{Reply, start_lanes},
    settings::Ending,
    spool::Spool,
    wire::Frame,
};

/// In an object store a segment is one small write, so reading them one by one would be slow.
const CONCURRENT_SEGMENT_READS: usize = 4;
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Lanes poll together, so their replies come within about this time and can share a write.
const REMOTE_LINGER: Duration = Duration::from_millis(5);

pub(super) struct Intake {
    pub(super) shared: Arc<Shared>,
    pub(super) ending: Ending,
    pub(super) may_outrun_spool: bool,
    pub(super) last_offset: u64,
    pub(super) frames: mpsc::UnboundedSender<Frame>,
}

impl Intake {
    pub(super) async fn run(mut self, client: Client) -> Result<()> {
        let shared = self.shared.clone();
        if let Some(spool) = &shared.spool {
            let replayed = shared.abandoned.run_until_cancelled(self.replay(spool)).await;
            replayed.transpose()?;
            if self.last_offset < spool.last_offset() || shared.stopping.is_cancelled() {
                return Ok(());
            }
            let marked = shared
                .keep_trying_for(shared.patience_for_room(self.ending), || spool.mark_running());
            shared.stopping.run_until_cancelled(marked).await.transpose()?;
        }

        let done = shared.stopping.child_token();
        let spooling = shared
            .spool
            .as_ref()
            .map(|spool| Spooling::start(&shared, spool, self.may_outrun_spool, done.clone()));
        let (mut lanes, mut replies) = start_lanes(&shared, client, self.ending, done.clone());
        let mut result = self.spool_replies(&mut replies, spooling.as_ref()).await;
        if let Err(error) = &result {
            done.cancel();
            drop(replies);
            // The next run records this one.
            shared.stats().possible_gaps += 1;
            shared.spool.iter().for_each(|spool| spool.mark_gap());
            tracing::warn!(table = shared.table_name, %error, "possible gap: replies were not spooled");
        }
        while let Some(ended) = lanes.join_next().await {
            result = result.and(ended.unwrap_or_else(|error| Err(Error::internal(error))));
        }
        spooling.map_or(Ok(()), |spooling| spooling.outcome()).and(result)
    }

    async fn replay(&mut self, spool: &Spool) -> Result<()> {
        let (shared, ending) = (&self.shared.clone(), self.ending);
        let reads = stream::iter(spool.segments_after(self.last_offset))
            .map(|segment| shared.keep_trying(move || spool.read(segment)));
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
    async fn spool_replies(
        &mut self,
        replies: &mut mpsc::UnboundedReceiver<Reply>,
        spooling: Option<&Spooling>,
    ) -> Result<()> {
        let shared = self.shared.clone();
        loop {
            let mut group = Vec::new();
            match timeout(IDLE_CHECK_INTERVAL, replies.recv_many(&mut group, usize::MAX)).await {
                Ok(0) => return Ok(()),
                Ok(_) if shared.has_remote_spool() => {
                    sleep(REMOTE_LINGER).await;
                    group.extend(std::iter::from_fn(|| replies.try_recv().ok()));
                }
                Ok(_) => {}
                Err(_) => {
                    let may_shrink = |spool: &Arc<Spool>| {
                        spool.is_at_size_limit() || (spool.size() > 0 && !spool.has_unreleased())
                    };
                    if shared.spool.as_ref().is_some_and(may_shrink) {
                        // Briefly, since a store that hangs must not keep a reply waiting.
                        timeout(IDLE_CHECK_INTERVAL, shared.make_room()).await.ok();
                        shared.progress.wake();
                    }
                    continue;
                }
            }
            let (bytes, lanes): (Vec<_>, Vec<_>) =
                group.into_iter().map(|reply| (reply.bytes, reply.spooled)).unzip();
            let first_offset = self.last_offset.saturating_add(1);
            let frame = off_thread(move || Frame::of(first_offset, &bytes)).await?;
            if let Some(spooling) = spooling {
                spooling.store(&frame).await?;
            }
            self.admit(frame);
            for lane in lanes {
                lane.send(()).ok();
            }
        }
    }

    fn admit(&mut self, frame: Frame) {
        self.last_offset = frame.last_offset();
        self.shared.progress.admit(&frame);
        // If decoding has ended, the frame stays in the spool.
        self.frames.send(frame).ok();
    }
}
