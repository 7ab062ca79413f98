//! The frames that wait to be decoded, and the cutting of batches from them.

use std::{collections::VecDeque, sync::Arc};

use crate::{
    ChangeBatch, DeadLetter, Decoder, OnBadRecord, Operation, Result, Stats,
    decode::{Evidence, Fault, FaultKind, RowsBuilder},
    settings::Settings,
    wire::Frame,
    wire::records,
};

#[derive(Debug, Default)]
pub(super) struct Backlog {
    frames: VecDeque<Frame>,
    /// Everything up to here is decoded, or was committed before this run.
    done_offset: u64,
    /// How far the first frame has been read, in records and in bytes.
    read_records: u64,
    read_bytes: usize,
    /// What the records so far have shown of each column's form.
    evidence: Vec<Evidence>,
    /// The evidence also covers the records up to here, which may not be decoded yet.
    surveyed_offset: u64,
}

/// The definition was looked up again after the records up to these offsets arrived, so a fault in one
/// of them is the record's own.
#[derive(Clone, Copy, Debug)]
pub(super) struct DefinitionChecked {
    pub(super) column_counts: u64,
    pub(super) values: u64,
}

impl DefinitionChecked {
    pub(super) fn through(offset: u64) -> Self {
        Self { column_counts: offset, values: offset }
    }

    pub(super) fn covers(self, offset: u64, fault: &Fault) -> bool {
        match fault.kind {
            FaultKind::ColumnCount => offset <= self.column_counts,
            FaultKind::Value => offset <= self.values,
            // An unknown form affects every record of the column, so setting this one aside would not
            // help.
            FaultKind::UnknownForm(_) => false,
            FaultKind::OtherDefinition(_) => false,
        }
    }
}

/// What came of the next records.
#[derive(Debug, Default)]
pub(super) struct Decoded {
    pub(super) batch: Option<ChangeBatch>,
    pub(super) counts: Stats,
    pub(super) dead_letters: Vec<DeadLetter>,
    /// The record that ended the batch early, and is still the next one.
    pub(super) fault: Option<(u64, Fault)>,
}

impl Backlog {
    pub(super) fn after(done_offset: u64) -> Self {
        Self { done_offset, ..Self::default() }
    }

    pub(super) fn push(&mut self, frame: Frame) {
        self.frames.push_back(frame);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub(super) fn done_offset(&self) -> u64 {
        self.done_offset
    }

    pub(super) fn evidence(&self) -> &[Evidence] {
        &self.evidence
    }

    pub(super) fn forget_evidence(&mut self) {
        (self.evidence, self.surveyed_offset) = (Vec::new(), 0);
    }

    pub(super) fn last_offset(&self) -> u64 {
        self.frames.back().map_or(self.done_offset, Frame::last_offset)
    }

    /// Decodes the records up to offset `until`, a full batch, or one that needs a decision.
    pub(super) fn cut(
        &mut self,
        decoder: &Decoder,
        settings: &Settings,
        checked: DefinitionChecked,
        until: u64,
    ) -> Result<Decoded> {
        let first_offset = self.done_offset.saturating_add(1);
        let last_offset = self.last_offset().min(until);
        let max_records =
            last_offset.saturating_sub(self.done_offset).min(settings.max_batch_rows() as u64);
        if self.evidence.len() != decoder.table().columns().len() {
            // Records with the new number of values were passed over.
            self.surveyed_offset = 0;
        }
        let mut rows = RowsBuilder::new(decoder, &mut self.evidence, max_records as usize)?;
        let mut cut = Decoded::default();
        let (mut row_offsets, mut frames, mut wire_bytes) = (Vec::new(), Vec::new(), 0);
        let mut finished_frames = 0;

        'frames: for frame in &self.frames {
            frames.push(frame.clone());
            let mut unread = records(&frame.payload[self.read_bytes..]);
            while let Some(Ok(record) | Err(record)) = unread.next() {
                let offset = frame.first_offset + self.read_records;
                if offset >= first_offset {
                    let taken = offset - first_offset;
                    let is_too_large = wire_bytes + record.len() > settings.max_batch_bytes;
                    if taken == max_records || (taken > 0 && is_too_large) {
                        break 'frames;
                    }
                    let unsurveyed = || {
                        let surveyed = std::mem::replace(&mut self.surveyed_offset, last_offset);
                        let frames =
                            self.frames.iter().filter(move |it| it.last_offset() > surveyed);
                        let records = frames
                            .flat_map(Frame::records)
                            .take_while(|(at, _)| *at <= last_offset);
                        records.map(|(_, record)| record)
                    };
                    match rows.push(record, unsurveyed) {
                        Ok(operation) => {
                            *counter(&mut cut.counts, operation) += 1;
                            row_offsets.extend(operation.map(|_| offset));
                        }
                        Err(fault)
                            if settings.on_bad_record == OnBadRecord::DeadLetter
                                && checked.covers(offset, &fault) =>
                        {
                            let Fault { column, reason, .. } = fault;
                            cut.dead_letters
                                .push(DeadLetter::new(frame, offset, record, column, reason));
                        }
                        Err(fault) => {
                            cut.fault = Some((offset, fault));
                            break 'frames;
                        }
                    }
                    wire_bytes += record.len();
                    self.done_offset = offset;
                }
                self.read_records += 1;
                self.read_bytes = frame.payload.len() - unread.rest.len();
            }
            finished_frames += 1;
            (self.read_records, self.read_bytes) = (0, 0);
        }

        frames.retain(|frame| frame.first_offset <= self.done_offset);
        if let Some(oldest) = frames.first().filter(|_| self.done_offset >= first_offset) {
            cut.batch = Some(ChangeBatch {
                rows: rows.finish()?,
                first_offset,
                last_offset: self.done_offset,
                arrived_at: oldest.arrived_at,
                table: Arc::clone(decoder.table()),
                is_outdated: decoder.is_earlier,
                row_offsets,
                frames,
                wire_bytes,
            });
        }
        self.frames.drain(..finished_frames);
        Ok(cut)
    }
}

fn counter(counts: &mut Stats, operation: Option<Operation>) -> &mut u64 {
    match operation {
        Some(Operation::Insert) => &mut counts.inserts,
        Some(Operation::Update) => &mut counts.updates,
        Some(Operation::Delete) => &mut counts.deletes,
        Some(Operation::Snapshot) => &mut counts.snapshots,
        None => &mut counts.empty_deletes,
    }
}
