//! Keeps Delta tables current from Pixels.

mod commands;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use commands::Command;
use pixels_examples::settings::Settings;

fn main() -> ExitCode {
    let matches = Command::command().get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags).clone();
    pixels_examples::process::run(async { command.run(&Settings::load(flags)?).await })
}
