//! An open source that has not polled yet.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use pixels_metadata::{Catalog, TableDefinition};

use crate::{
    CdcSourceBuilder, Changes, Decoder, OnReplacedTarget, Result, SourceHandle,
    client::Client,
    evolution::Halt,
    spool::{Handover, Spool},
};

/// The changes of one Pixels table: connected, with its spool locked, and not yet polling.
#[derive(Debug)]
pub struct CdcSource {
    pub(crate) handle: SourceHandle,
    pub(crate) client: Client,
    pub(crate) decoder: Decoder,
    pub(crate) catalog: Option<Arc<dyn Catalog>>,
    pub(crate) on_replaced_target: OnReplacedTarget,
    pub(crate) handover: Handover,
    pub(crate) halt: Option<Halt>,
    pub(crate) may_outrun_spool: bool,
}

impl CdcSource {
    /// Configures a source of `table`'s changes at `endpoint`, such as `http://localhost:9091`.
    pub fn builder(endpoint: impl Into<String>, table: Arc<TableDefinition>) -> CdcSourceBuilder {
        CdcSourceBuilder::new(endpoint.into(), table)
    }

    /// The id under which a sink records this stream's offsets: the spool's, or without a spool a
    /// fresh random one.
    pub fn id(&self) -> &str {
        self.handle.id()
    }

    /// The schema of the batches, until the table gains a column.
    pub fn schema(&self) -> SchemaRef {
        self.decoder.schema()
    }

    /// A handle to release offsets, stop, close and read statistics.
    pub fn handle(&self) -> SourceHandle {
        self.handle.clone()
    }

    /// A source for each spool in which another number of shards left uncommitted changes.
    ///
    /// They do not poll, and may hold any shard's keys. Commit and release all that they yield,
    /// under their own ids, before [`resume_after`](Self::resume_after). Until that call the other
    /// shards wait in [`open`](CdcSourceBuilder::open).
    pub fn earlier_sources(&self) -> Vec<Self> {
        let shared = &self.handle.shared;
        let source = |spool: &Arc<Spool>| {
            let handle = SourceHandle::new(
                shared.table_name.clone(),
                shared.settings.clone(),
                Some(Arc::clone(spool)),
            );
            handle.stop();
            Self {
                handle,
                client: self.client.clone(),
                decoder: self.decoder.clone(),
                catalog: self.catalog.clone(),
                on_replaced_target: self.on_replaced_target,
                handover: Handover::default(),
                halt: self.halt.clone(),
                may_outrun_spool: false,
            }
        };
        self.handover.spools().filter(|spool| spool.has_unreleased()).map(source).collect()
    }

    /// The changes after `committed`, the last offset that the sink has under [`id`](Self::id):
    /// first those in the spool, then new ones. Polling begins when the stream is first polled.
    ///
    /// `None` says that the target has nothing from this spool. If no target was named, it stands
    /// for everything that has not been released.
    ///
    /// # Errors
    ///
    /// If the offset is outside the spool's range, an earlier source still has changes, or the target
    /// was replaced while records were uncommitted and the policy is to refuse. The source is closed
    /// then.
    pub async fn resume_after(self, committed: Option<u64>) -> Result<Changes> {
        self.resume(committed, None).await
    }

    /// As [`resume_after`](Self::resume_after), for a sink that records all of
    /// [`offsets_to_commit`](SourceHandle::offsets_to_commit). `committed` gives its last offset
    /// under an id.
    ///
    /// Replies that the spool cannot take within a second are then yielded all the same, so that the
    /// target can save them. Polling pauses until the spool has them too.
    pub async fn resume_from(self, committed: impl Fn(&str) -> Option<u64>) -> Result<Changes> {
        let (offset, unspooled) = (committed(self.id()), committed(&self.handle.unspooled_id()));
        Self { may_outrun_spool: true, ..self }.resume(offset, unspooled).await
    }

    async fn resume(mut self, committed: Option<u64>, unspooled: Option<u64>) -> Result<Changes> {
        let (shared, policy) = (&self.handle.shared, self.on_replaced_target);
        let resumed = match (std::mem::take(&mut self.handover).finish().await, &shared.spool) {
            (Err(error), _) => Err(self.halt.take().map_or(error, |halt| halt.error)),
            (Ok(()), Some(spool)) => {
                if let Some(offset) = committed.filter(|_| committed == unspooled) {
                    spool.skip_to(offset);
                }
                shared.keep_trying(|| spool.resume_after(committed, policy)).await
            }
            (Ok(()), None) => Ok(committed.unwrap_or(0)),
        };
        match resumed {
            Ok(offset) => Ok(Changes::new(self, offset)),
            Err(error) => {
                // Frees the lease for the corrected run. The refusal matters more than a failure.
                self.handle.close().await.ok();
                Err(error)
            }
        }
    }
}
