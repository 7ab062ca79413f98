//! SQL over generated tables, the Pixels stream and Delta tables.

mod delta;
mod names;
mod session;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use datafusion::sql::parser::DFParser;
use pixels_examples::output::Format;
use pixels_examples::process::{describe, stop_on_signal};
use pixels_examples::settings::{Settings, flags, known};
use tokio::sync::mpsc;

use session::Session;

/// Runs SQL over tables that are created STORED AS GENERATED, PIXELS or DELTA.
#[derive(Debug, clap::Parser)]
#[command(name = "pixels-sql", version, args_override_self = true)]
#[command(args = flags(&[&known::DEFINITIONS, &known::DECODING, &known::STORAGE]))]
struct Command {
    /// The statements, separated by semicolons [default: read them from standard input]
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    sql: Option<String>,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Where PIXELS tables keep the changes that are polled and not yet read
    #[arg(long, value_name = "PATH", default_value = "_pixels_checkpoint")]
    checkpoint_location: String,
}

fn main() -> ExitCode {
    pixels_examples::process::run(async |command: Command, flags| {
        let session =
            Session::new(Settings::load(flags)?, &command.checkpoint_location, command.format)?;
        let stop = stop_on_signal()?;
        let statements = async {
            match &command.sql {
                Some(sql) => {
                    for statement in DFParser::parse_sql(sql)? {
                        session.run(statement).await?;
                    }
                    Ok(())
                }
                None => prompt(&session).await,
            }
        };
        let outcome = stop.run_until_cancelled(statements).await;
        session.settle().await;
        outcome.unwrap_or(Ok(()))
    })
}

/// Runs each statement as its semicolon comes. One that fails does not end the others.
async fn prompt(session: &Session) -> Result<()> {
    let (sender, mut lines) = mpsc::channel(1);
    std::thread::spawn(move || io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    let (is_terminal, mut sql, mut failures) = (io::stdin().is_terminal(), String::new(), 0);
    loop {
        if is_terminal {
            eprint!("{}", if sql.is_empty() { "sql> " } else { "  -> " });
        }
        let line = lines.recv().await.transpose()?;
        sql.extend(line.iter().flat_map(|line| [line.trim_start_matches('\u{feff}'), "\n"]));
        if line.is_none() || session::is_complete(&sql) {
            let mut report = |error: anyhow::Error| {
                eprintln!("error: {}", describe(&error));
                failures += 1;
            };
            let statements = DFParser::parse_sql(&std::mem::take(&mut sql))
                .map_err(|error| report(error.into()));
            for statement in statements.into_iter().flatten() {
                session.run(statement).await.unwrap_or_else(&mut report);
            }
        }
        if line.is_none() {
            ensure!(is_terminal || failures == 0, "{failures} of the statements failed");
            return Ok(());
        }
    }
}
