//! Puts dead letters back at the end of the spool, from where they apply like any other record.

use std::collections::BTreeSet;

use pixels_metadata::TableDefinition;

use super::{
    DeadLetter, Spool, dead_letter,
    key_watch::{self, LaterChange, Watch},
    schema::Schema,
};
use crate::{
    Decoder, Error, Replay, Result,
    wire::{Frame, RowRecord, put_field},
};

enum Verdict {
    Due,
    Superseded,
    /// Its key may have changed, or its values may be for other columns.
    Doubtful(&'static str),
    Stuck(String),
}

impl Spool {
    /// Call it before the stream starts. After a crash in here, a letter is superseded by its own copy.
    pub(crate) async fn requeue_dead_letters(
        &self,
        decoder: &Decoder,
        replay: &Replay,
    ) -> Result<()> {
        self.search_for_watched_keys(usize::MAX).await?;
        let mut waiting_keys = BTreeSet::new();
        for offset in dead_letter::offsets(&self.storage).await? {
            let Some(letter) = dead_letter::load(&self.storage, offset).await? else { continue };
            let mut reply = Vec::new();
            put_field(1, letter.record.bytes(), &mut reply);
            let watch = key_watch::load(&self.storage, offset).await?;
            let keys = watch.as_ref().map(|it| it.keys.clone()).unwrap_or_default();
            let needs_waiting_letter = !keys.is_disjoint(&waiting_keys)
                && RowRecord::read(letter.record.bytes())
                    .is_ok_and(|it| key_watch::is_partial(&it));
            let verdict = match self.judge(&letter, watch, decoder, replay) {
                verdict @ (Verdict::Superseded | Verdict::Stuck(_)) => verdict,
                _ if needs_waiting_letter => Verdict::Stuck(
                    "it keeps a value that an earlier dead letter may have changed".into(),
                ),
                _ if let Some(fault) = fault_of(&reply, decoder)? => Verdict::Stuck(fault),
                _ if replay.is_forced => Verdict::Due,
                verdict => verdict,
            };
            if matches!(verdict, Verdict::Doubtful(_) | Verdict::Stuck(_)) {
                waiting_keys.extend(keys);
            }
            let table = decoder.table_name();
            match verdict {
                Verdict::Due => {
                    self.append(&Frame::of(self.last_offset() + 1, &[reply.into()])).await?;
                    dead_letter::delete(&self.storage, offset).await?;
                    replay.counts().requeued += 1;
                }
                Verdict::Superseded => {
                    dead_letter::settle(&self.storage, offset).await?;
                    replay.counts().superseded += 1;
                }
                Verdict::Doubtful(reason) => {
                    tracing::warn!(
                        table,
                        offset,
                        "a dead letter stays unless it is forced: {reason}"
                    );
                    replay.counts().doubtful += 1;
                }
                Verdict::Stuck(reason) => {
                    tracing::warn!(table, offset, "a dead letter stays: {reason}")
                }
            }
        }
        Ok(())
    }

    fn judge(
        &self,
        letter: &DeadLetter,
        watch: Option<Watch>,
        decoder: &Decoder,
        replay: &Replay,
    ) -> Verdict {
        let Some(watch) = watch else {
            return Verdict::Doubtful("it is not known whether its key has changed since");
        };
        match watch.later_change {
            Some(_) if decoder.has_sequence() => Verdict::Doubtful(
                "its key has had another change, and only the sequence columns tell which is newer",
            ),
            Some(LaterChange { is_complete: true, .. }) => Verdict::Superseded,
            Some(LaterChange { offset, .. }) => Verdict::Stuck(format!(
                "the record at offset {offset} has changed its key since, and overrides only a part of it"
            )),
            None if self.target_replaced_at.is_some_and(|time| time > letter.arrived_at) => {
                Verdict::Doubtful("the table has been imported since")
            }
            None if replay.others_wrote_at.is_some_and(|time| time > letter.arrived_at) => {
                Verdict::Doubtful("another writer has changed rows of the table since")
            }
            None if !still_fits(letter, &watch, decoder.table()) => {
                Verdict::Doubtful("the table's columns have changed since")
            }
            None => Verdict::Due,
        }
    }
}

/// Why the one record of `reply` cannot be read, if it cannot.
fn fault_of(reply: &[u8], decoder: &Decoder) -> Result<Option<String>> {
    match decoder.decode(reply) {
        Err(Error::BadRecord { column: Some(column), reason, .. }) => {
            Ok(Some(format!("column `{column}`: {reason}")))
        }
        Err(Error::BadRecord { reason, .. }) => Ok(Some(reason)),
        decoded => decoded.map(|_| None),
    }
}

/// A record names no columns. It is read by `table` only if that has merely grown, or if the record did
/// not fit the definition of its time and fits this one.
fn still_fits(letter: &DeadLetter, watch: &Watch, table: &TableDefinition) -> bool {
    let (then, now) = (&watch.schema, &Schema::of(table));
    let value_count =
        letter.record.parse().and_then(|it| it.after.or(it.before)).map(|it| it.len());
    let was_ahead = value_count == Some(now.len()) && then.len() != now.len();
    watch.key_positions == table.key_positions()
        && watch.key_positions.iter().all(|&at| then.has_column_of(now, at))
        && (then.is_start_of(now) || was_ahead)
}
