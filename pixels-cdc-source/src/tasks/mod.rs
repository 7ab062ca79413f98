//! The tasks behind a stream: the intake spools frames, and the decoding turns them into batches.

mod backlog;
mod decoding;
mod intake;
mod spooling;
mod watch;

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::{CdcSource, Error, settings::Ending};
use decoding::Decoding;
pub(crate) use decoding::Output;
use intake::Intake;

/// Sends the records after `resumed_after` to `output`, and an error last if there is one.
pub(crate) fn start(source: CdcSource, resumed_after: u64, ending: Ending, output: Output) {
    let CdcSource { handle, client, decoder, catalog, halt, may_outrun_spool, .. } = source;
    let shared = handle.shared;
    if shared.abandoned.is_cancelled() {
        output.send(Err(Error::Closed)).ok();
        return;
    }
    let (frames, admitted) = mpsc::unbounded_channel();
    let intake = Intake {
        shared: Arc::clone(&shared),
        ending,
        may_outrun_spool,
        last_offset: resumed_after,
        frames,
    };
    let intake = shared.tasks.spawn(intake.run(client));
    let decoding =
        Decoding::new(Arc::clone(&shared), decoder, catalog, halt, resumed_after, output.clone());
    let decoding = shared.tasks.spawn(decoding.run(admitted));

    shared.tasks.clone().spawn(async move {
        for task in [decoding, intake] {
            if let Err(error) = task.await.unwrap_or_else(|error| Err(Error::internal(error))) {
                shared.stopping.cancel();
                output.send(Err(error)).ok();
                return;
            }
        }
    });
}
