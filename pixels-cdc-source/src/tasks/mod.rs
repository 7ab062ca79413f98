//! The tasks behind a stream: the intake spools frames, and the decoding turns them into batches.

mod backlog;
mod decoding;
mod intake;
mod spooling;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use crate::{CdcSource, Error, handle::Shared, settings::Ending};
use decoding::Decoding;
pub(crate) use decoding::Output;
use intake::Intake;

const GAP_PAUSE: Duration = Duration::from_millis(250);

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
        let both = async {
            for task in [decoding, intake] {
                task.await.unwrap_or_else(|error| Err(Error::internal(error)))?;
            }
            Ok(())
        };
        tokio::select! {
            outcome = both => if let Err(error) = outcome {
                shared.stopping.cancel();
                output.send(Err(error)).ok();
            },
            () = keep_recording_gaps(&shared) => {}
        }
    });
}

/// A gap is stored while the source runs, so that `status` shows it and a kill does not hide it.
async fn keep_recording_gaps(shared: &Shared) {
    loop {
        tokio::time::sleep(GAP_PAUSE).await;
        shared.record_gaps().await;
    }
}
