//! Where a database is and how to log in, as libpq's users say it.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use change_stream::Result;
use percent_encoding::percent_decode_str;

use super::password_file::password_in;
use super::tls::{Tls, TlsMode};
use crate::error::invalid;

/// Each parameter of a URL, with the variable that stands in for it.
const PARAMETERS: [(&str, &str); 12] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("application_name", "PGAPPNAME"),
];

/// A database and the login for it. It prints without the password.
#[derive(Clone)]
pub struct Address {
    /// A name, or the folder of a Unix socket.
    pub(super) host: String,
    pub(super) port: u16,
    pub(crate) database: String,
    pub(crate) user: String,
    pub(super) password: Option<String>,
    pub(super) tls: Tls,
    pub(super) timeout: Duration,
    pub(super) application: String,
}

impl Address {
    /// Reads `postgres://user:password@host:port/database?sslmode=require`. What it leaves out comes
    /// from the `PG*` variables, `~/.pgpass` and `~/.postgresql`, as in libpq.
    pub fn parse(url: &str) -> Result<Self> {
        Self::parse_in(url, |name| std::env::var(name).ok())
    }

    fn parse_in(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut given = parameters_in(url)?;
        for (name, fallback) in PARAMETERS {
            if let Some(value) = variable(fallback).filter(|it| !it.is_empty()) {
                given.entry(name).or_insert(value);
            }
        }
        let text = |name: &str, default: &str| given.get(name).map_or(default, |it| it).to_owned();
        let file = |name: &str, default: &str| {
            let usual = variable("HOME").map(|home| PathBuf::from(home).join(default));
            given.get(name).map(PathBuf::from).or(usual.filter(|it| it.exists()))
        };
        let number = |name: &str, default: &str| {
            let parsed = text(name, default).parse::<u16>();
            parsed
                .map_err(|_| invalid(format!("the Postgres `{name}` must be a number up to 65535")))
        };
        let user = given.get("user").cloned().or_else(|| variable("USER"));
        let user =
            user.ok_or_else(|| invalid("name a user, as in postgres://user@host/database"))?;
        let (host, port, database) =
            (text("host", "localhost"), number("port", "5432")?, text("dbname", &user));
        let password = given.get("password").cloned().or_else(|| {
            let host = if host.starts_with('/') { "localhost" } else { &host };
            let lines = std::fs::read_to_string(file("passfile", ".pgpass")?).ok()?;
            password_in(&lines, [host, &port.to_string(), &database, &user])
        });
        let roots = file("sslrootcert", ".postgresql/root.crt");
        let has_system_roots = given.get("sslrootcert").is_some_and(|it| it == "system");
        let mode = TlsMode::parse(&text(
            "sslmode",
            if has_system_roots { "verify-full" } else { "prefer" },
        ))?;
        let identity = file("sslcert", ".postgresql/postgresql.crt");
        let identity = identity.zip(file("sslkey", ".postgresql/postgresql.key"));
        let timeout = match number("connect_timeout", "30")? {
            0 => Duration::MAX,
            seconds => Duration::from_secs(seconds.into()),
        };
        let (tls, application) =
            (Tls { mode, roots, identity }, text("application_name", "pixels-delta"));
        Ok(Self { host, port, database, user, password, tls, timeout, application })
    }
}

/// No message here quotes the URL, which may hold a password.
fn parameters_in(url: &str) -> Result<HashMap<&'static str, String>> {
    let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
    let rest = rest.ok_or_else(|| invalid("a Postgres URL starts with postgres://"))?;
    let (login, rest) = match rest.split('/').next().and_then(|authority| authority.rfind('@')) {
        Some(at) => (&rest[..at], &rest[at + 1..]),
        None => ("", rest),
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (server, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (host, port) =
        server.rsplit_once(':').filter(|it| !it.1.ends_with(']')).unwrap_or((server, ""));
    let host = host.trim_matches(['[', ']']);
    let parts = [
        ("user", user),
        ("password", password),
        ("host", host),
        ("port", port),
        ("dbname", database),
    ];
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut given = HashMap::new();
    for (name, value) in parts.into_iter().chain(pairs).filter(|(_, value)| !value.is_empty()) {
        let known = PARAMETERS.map(|(name, _)| name);
        let name = known.into_iter().find(|it| *it == name).ok_or_else(|| {
            invalid(format!(
                "the Postgres URL has `{name}`, but may only have {}",
                known.join(", ")
            ))
        })?;
        let value = percent_decode_str(value).decode_utf8();
        given.insert(
            name,
            value.map_err(|_| invalid(format!("`{name}` is not UTF-8")))?.into_owned(),
        );
    }
    Ok(given)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "postgres://{}@{}:{}/{}", self.user, self.host, self.port, self.database)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_comes_before_the_variables_and_the_password_is_never_shown() {
        let variable = |name: &str| match name {
            "PGPORT" => Some("7".to_owned()),
            "PGUSER" | "PGPASSWORD" => Some("other".to_owned()),
            _ => None,
        };
        for (url, shown, password) in [
            ("postgres://me:p%40ss@[::1]:6/my%20shop", "postgres://me@::1:6/my shop", "p@ss"),
            ("postgresql://me@/shop?host=/run/pg", "postgres://me@/run/pg:7/shop", "other"),
            ("postgres://", "postgres://other@localhost:7/other", "other"),
        ] {
            let address = Address::parse_in(url, variable).unwrap();
            assert_eq!(
                (format!("{address:?}"), address.password),
                (shown.into(), Some(password.into()))
            );
        }
        for url in ["postgres://me:secret@h/d?sslmod=require", "postgres://me:secret/x@h/d"] {
            assert!(!Address::parse_in(url, variable).unwrap_err().to_string().contains("secret"));
        }
    }
}
