//! How a command starts, is stopped and ends.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use change_stream::CancellationToken;
use clap::{ArgMatches, Parser};

use crate::logs::LogFormat;
use crate::output;

/// `timeout` and other launchers signal both the process and its group, which is one request to stop.
const SAME_SIGNAL_WITHIN: Duration = Duration::from_secs(1);

/// A mistake in the flags or settings, which ends the process with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// Returns a [`UsageError`].
#[macro_export]
macro_rules! bail_usage {
    ($($message:tt)*) => {
        return Err($crate::process::UsageError(format!($($message)*)).into())
    };
}

/// Parses the command line, runs `command` with it and with the flags of its subcommand if it has one,
/// and reports its failure.
pub fn run<C: Parser>(command: impl AsyncFnOnce(C, ArgMatches) -> anyhow::Result<()>) -> ExitCode {
    let matches = C::command().arg(LogFormat::flag()).get_matches();
    let parsed = C::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags).clone();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    crate::allocator::share_heaps();
    let logs = LogFormat::of(&flags);
    logs.start();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command(parsed, flags));
        // Background work of the Delta kernel panics when its runtime goes away under it.
        std::panic::set_hook(Box::new(|_| {}));
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome.and(output::outcome()) else { return ExitCode::SUCCESS };
    logs.report_failure(&describe(&error));
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}

/// An error and its causes on one line, less those that an outer message quotes already.
pub fn describe(error: &anyhow::Error) -> String {
    let escaped = |line: &str| output::escape_controls(line);
    let causes =
        error.chain().map(|it| it.to_string().lines().map(escaped).collect::<Vec<_>>().join("\n"));
    causes.fold(String::new(), |text, cause| match () {
        () if text.is_empty() => cause,
        () if text.contains(&cause) => text,
        () => format!("{text}: {cause}"),
    })
}

/// A token that Ctrl-C or SIGTERM cancels. A later signal ends the process at once.
///
/// If `PIXELS_STOP_ON_EOF` is set, so does the end of standard input, by which a process learns
/// that its launcher has gone.
pub fn stop_on_signal() -> io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    if std::env::var_os("PIXELS_STOP_ON_EOF").is_some() {
        let stop = stop.clone();
        std::thread::spawn(move || {
            io::copy(&mut io::stdin(), &mut io::sink()).ok();
            stop.cancel();
        });
    }
    let (mut signals, on_signal) = (Signals::listen()?, stop.clone());
    tokio::spawn(async move {
        signals.next().await;
        tracing::info!("stopping");
        on_signal.cancel();
        let repeats = async {
            loop {
                signals.next().await;
            }
        };
        tokio::time::timeout(SAME_SIGNAL_WITHIN, repeats).await.ok();
        tracing::info!("still stopping; another signal ends the process at once");
        signals.next().await;
        std::process::exit(1);
    });
    Ok(stop)
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
