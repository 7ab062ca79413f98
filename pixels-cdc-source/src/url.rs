//! A table's address as one piece of text.

use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::Error;

const DEFAULT_PORT: u16 = 9091;

/// `pixels://host:port/database/table`, where the port is the polling service's and may be left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableUrl {
    host: String,
    port: u16,
    database: String,
    table: String,
}

impl TableUrl {
    /// The host, in brackets if it is an IPv6 address.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The polling service's port: 9091 unless given.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The database.
    pub fn database(&self) -> &str {
        &self.database
    }

    /// The table.
    pub fn table(&self) -> &str {
        &self.table
    }
}

impl FromStr for TableUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let url = Url::parse(text).ok().filter(|url| url.scheme() == "pixels")?;
            let decode = |name| Some(percent_decode_str(name).decode_utf8().ok()?.into_owned());
            let names: Vec<_> = url
                .path_segments()?
                .filter(|name| !name.is_empty())
                .map(decode)
                .collect::<Option<_>>()?;
            let [database, table] = names.try_into().ok()?;
            let is_plain = url.username().is_empty() && url.query().or(url.fragment()).is_none();
            let (host, port) = (url.host_str()?.to_owned(), url.port().unwrap_or(DEFAULT_PORT));
            is_plain.then_some(Self { host, port, database, table })
        };
        parse().ok_or_else(|| {
            Error::invalid("Pixels URL", "write `pixels://host:port/database/table`")
        })
    }
}
