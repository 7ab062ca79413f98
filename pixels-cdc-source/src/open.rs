//! Opening a source.

use std::{sync::Arc, time::Duration};

use pixels_metadata::TableDefinition;

use crate::{
    CdcSource, CdcSourceBuilder, Decoder, Error, Result, Shard, SourceHandle,
    client::Client,
    evolution::{Evolution, Halt},
    spool::{Claim, Handover, Spool},
};

/// Keeps the strings of a batch within Arrow's 32-bit offsets.
const BATCH_BYTES_CEILING: usize = 1 << 30;

impl CdcSourceBuilder {
    /// Connects to the service and locks the spool, without polling.
    ///
    /// In an object store, this waits out the lease of a holder that was killed. If the table has
    /// changed since the spool's last run in a way that cannot be followed, the stream will not poll:
    /// it yields what was spooled before, by the definition of that time, and then fails.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, the service cannot be reached, or the spool is in use,
    /// damaged or belongs to another table.
    pub async fn open(mut self) -> Result<CdcSource> {
        self.validate()?;
        let (table, shard) =
            (self.definition().await?, self.shard.map_or(Shard::WHOLE, |(shard, _)| shard));
        let mut decoder = Decoder::new(Arc::clone(&table), self.settings.decode)?;
        if let Some(names) = &self.columns {
            decoder = decoder.with_columns(names)?;
        }
        for (column, form) in &self.forms {
            decoder = decoder.with_column_form(column, *form)?;
        }
        decoder = decoder.with_sequence_columns(&self.sequence_columns)?;
        let client =
            Client::connect(&self.transport, &self.endpoint, table.database(), table.name())
                .await?;

        let (mut spool, mut handover, mut halt) = (None, Handover::default(), None);
        if let Some(location) = &self.spool {
            let (database, options) = (table.database(), self.spool_options);
            let own;
            (own, handover) =
                Claim { location, database, table: table.name(), shard, options }.acquire().await?;
            let spools: Vec<_> = handover.spools().chain([&own]).cloned().collect();
            match fit_to_spools(decoder, &spools, &self.settings.evolution).await {
                Ok(fitted) => (decoder, halt) = fitted,
                Err(error) => {
                    own.close().await.ok();
                    handover.finish().await.ok();
                    return Err(error);
                }
            }
            spool = Some(own);
        }
        if halt.is_none() {
            decoder = self
                .earlier_column_counts
                .into_iter()
                .fold(decoder, Decoder::with_earlier_column_count);
        }

        let handle = SourceHandle::new(decoder.table_name(), self.settings, spool);
        handle.shared.stats().possible_gaps += handover.interrupted_count();
        if halt.is_some() || self.replay.is_some() {
            handle.stop();
        }
        Ok(CdcSource {
            handle,
            halt,
            may_outrun_spool: false,
            client,
            decoder,
            catalog: self.catalog,
            on_replaced_target: self.on_replaced_target,
            handover,
            replay: self.replay,
        })
    }

    fn validate(&mut self) -> Result<()> {
        let settings = &mut self.settings;
        // A bucket listed twice could be polled by two lanes at once, which would lose its order.
        for buckets in
            [&mut settings.buckets, &mut settings.spare_buckets, &mut settings.discard_buckets]
        {
            buckets.sort_unstable();
            buckets.dedup();
            buckets.retain(|&bucket| {
                self.shard.is_none_or(|(shard, count)| shard.has_bucket(bucket, count))
            });
        }
        settings.buckets.retain(|bucket| settings.discard_buckets.binary_search(bucket).is_err());
        let named = [&settings.buckets, &settings.discard_buckets];
        settings
            .spare_buckets
            .retain(|bucket| named.iter().all(|it| it.binary_search(bucket).is_err()));
        if settings.buckets.is_empty() && settings.discard_buckets.is_empty() {
            return Err(Error::invalid(
                "bucket list",
                "it is empty; give each shard at least one bucket",
            ));
        }
        if settings.max_batch_bytes > BATCH_BYTES_CEILING {
            return Err(Error::invalid("batch size in bytes", "it must be at most 1 GiB"));
        }
        let zeros = [
            ("number of rows per batch", settings.max_rows_per_bucket == 0),
            ("batch size in bytes", settings.max_batch_bytes == 0),
            ("number of pending batches", settings.max_pending_batches == 0),
            ("spool size limit", self.spool_options.size_limit == 0),
            ("earlier column count", self.earlier_column_counts.contains(&0)),
        ];
        if let Some(&(name, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(Error::invalid(name, "it must be above zero"));
        }
        let lease_times = Duration::from_millis(10)..=Duration::from_secs(3600);
        if !lease_times.contains(&self.spool_options.lease_time) {
            return Err(Error::invalid("lease time", "it must be from 10 ms to one hour"));
        }
        Ok(())
    }

    /// The definition that was given, or else the catalog's present one.
    pub(crate) async fn definition(&self) -> Result<Arc<TableDefinition>> {
        match (&self.table, &self.catalog) {
            (Some(table), _) => Ok(Arc::clone(table)),
            (None, Some(catalog)) => {
                catalog.invalidate(&self.database, &self.table_name).await;
                Ok(catalog.table(&self.database, &self.table_name).await?)
            }
            (None, None) => Err(Error::internal("there is neither a definition nor a catalog")),
        }
    }
}

/// The decoder for what `spools` hold. If their records were polled under a definition whose
/// change cannot be followed, it is the decoder for that one, and comes with a halt.
async fn fit_to_spools(
    mut decoder: Decoder,
    spools: &[Arc<Spool>],
    evolution: &Evolution,
) -> Result<(Decoder, Option<Halt>)> {
    let (current, mut halt) = (Arc::clone(decoder.table()), None);
    for spool in spools {
        if let Some(polled) = spool.polled_under(&current).await?
            && let Err(error) = evolution.check(&polled, &current, false)
        {
            halt = Some(Halt { last_offset: polled.last_offset, error });
            decoder = decoder.for_table(polled.table)?;
        }
    }
    for spool in spools {
        if halt.is_none() {
            spool.read_under(&current).await?;
        }
        decoder = spool.fit(decoder).await?;
    }
    // Each spool counts its own offsets, so with several, none is read.
    let halt =
        halt.map(|halt| if spools.len() > 1 { Halt { last_offset: 0, ..halt } } else { halt });
    Ok((decoder, halt))
}
