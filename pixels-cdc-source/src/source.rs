//! An open source that has not polled yet.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use pixels_metadata::Catalog;

use crate::{
    Decoder, OnReplacedTarget, Replay, SourceHandle,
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
    pub(crate) replay: Option<Replay>,
}

impl CdcSource {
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
    /// shards wait in [`open`](crate::CdcSourceBuilder::open).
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
                replay: None,
            }
        };
        self.handover.spools().filter(|spool| spool.has_unreleased()).map(source).collect()
    }
}
