//! Keeps Delta tables current from Pixels.

mod commands;

use std::process::ExitCode;

use commands::Command;
use pixels_examples::settings::Settings;

fn main() -> ExitCode {
    pixels_examples::process::run(async |command: Command, flags| {
        command.run(&Settings::load(flags)?).await
    })
}
