//! Logs on standard error.

use std::io::{self, IsTerminal, Write};
use std::time::SystemTime;

use clap::{Arg, ArgMatches, ValueEnum, value_parser};
use serde_json::json;
use tracing_subscriber::EnvFilter;

use crate::output::rfc_3339;

const FLAG: &str = "log-format";
/// The Delta kernel reports at length on what goes right.
const DEFAULT_FILTER: &str = "warn,pixels=info,change_stream=info,delta_merge=info,iceberg_sink=info,\
    postgres_source=info,hive_catalog=info,buoyant_kernel=off";

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    pub(crate) fn flag() -> Arg {
        Arg::new(FLAG)
            .long(FLAG)
            .env("PIXELS_LOG_FORMAT")
            .value_name("FORMAT")
            .value_parser(value_parser!(Self))
            .ignore_case(true)
            .default_value("text")
            .global(true)
            .help_heading("Resources")
            .help("How to write logs and errors. RUST_LOG filters them")
    }

    pub(crate) fn of(flags: &ArgMatches) -> Self {
        flags.get_one(FLAG).copied().unwrap_or(Self::Text)
    }

    pub(crate) fn start(self) {
        let logs = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::try_from_default_env().unwrap_or(DEFAULT_FILTER.into()))
            .with_writer(io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self {
            Self::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
            Self::Json => logs.json().flatten_event(true).init(),
        }
    }

    /// It goes around the filter, since a failure must always say why.
    pub(crate) fn report_failure(self, message: &str) {
        let line = match self {
            Self::Text => format!("error: {message}"),
            Self::Json => {
                json!({"timestamp": rfc_3339(SystemTime::now()), "level": "ERROR", "message": message}).to_string()
            }
        };
        // The exit status must stand even if standard error is closed.
        writeln!(io::stderr(), "{line}").ok();
    }
}
