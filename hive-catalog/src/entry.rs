//! A table's entry, and when it may be written.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use tokio::sync::Semaphore;
use url::Url;

use crate::client::Client;
use crate::columns::{Column, columns_of};
use crate::table::Table;
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 9083;
/// A metastore has a thread for each connection, and a mirror may have a thousand tables.
const MAX_CONNECTIONS: usize = 4;

/// Where a metastore is. Nothing connects until an entry is registered.
#[derive(Debug, Clone)]
pub struct Metastore {
    addresses: Arc<[String]>,
    connections: Arc<Semaphore>,
}

/// A name in a metastore, and the Delta table that it is to stand for. It prints as the name.
#[derive(Debug, Clone)]
pub struct Entry {
    metastore: Metastore,
    database: String,
    table: String,
    location: String,
}

/// What became of an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Registration {
    /// There was none.
    Created,
    /// It had other columns.
    Updated,
    /// It was right already.
    Unchanged,
}

impl Metastore {
    /// Reads `thrift://host:port`. Of several with commas between them, the first that answers is used.
    pub fn new(uris: &str) -> Result<Self> {
        let address = |uri: &str| {
            let url = Url::parse(uri.trim()).ok().filter(|url| url.scheme() == "thrift")?;
            let is_bare =
                url.username().is_empty() && url.password().is_none() && url.path().len() <= 1;
            Some(format!(
                "{}:{}",
                url.host_str().filter(|_| is_bare)?,
                url.port().unwrap_or(DEFAULT_PORT)
            ))
        };
        let addresses =
            uris.split(',').map(address).collect::<Option<_>>().ok_or(Error::Address)?;
        Ok(Self { addresses, connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)) })
    }

    /// `location` is the table's folder as the engines will open it, which
    /// `lake_store::Location::hadoop_url` gives. A metastore keeps names in lower case.
    pub fn entry(&self, database: &str, table: &str, location: impl Into<String>) -> Entry {
        let (database, table) = (database.to_lowercase(), table.to_lowercase());
        Entry { metastore: self.clone(), database, table, location: location.into() }
    }
}

impl Entry {
    /// The table's folder.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// Creates the entry and its database, or gives the entry the columns of `schema`. Nothing else
    /// of an existing entry is changed.
    ///
    /// # Errors
    ///
    /// [`Error::Taken`] if the name stands for anything but a Delta table at this location.
    pub async fn register(&self, schema: &Schema) -> Result<Registration> {
        let (Self { metastore, database, table, location }, columns) = (self, columns_of(schema));
        let _turn = metastore.connections.acquire().await;
        let mut client = Client::connect(&metastore.addresses).await?;
        if let Some(found) = client.table(database, table).await? {
            return self.update(&mut client, &found, &columns).await;
        }
        client.ensure_database(database).await?;
        let new = Table::new(database, table, location, &columns);
        if let Err(error) = client.create_table(new.clone()).await {
            // A metastore opens the location, and may lack the driver or the keys for that.
            client.create_table(new.without_location()).await.map_err(|_| error)?;
        }
        // Another client may have taken the name in between.
        if let Some(found) = client.table(database, table).await? {
            self.update(&mut client, &found, &columns).await?;
        }
        Ok(Registration::Created)
    }

    async fn update(
        &self,
        client: &mut Client,
        found: &Table,
        columns: &[Column],
    ) -> Result<Registration> {
        self.check_is_ours(found)?;
        let stored = found.columns();
        if stored == columns {
            return Ok(Registration::Unchanged);
        }
        // A metastore refuses most changes of the type at a position, but lets columns go and come.
        let kept_count =
            stored.iter().zip(columns).take_while(|(a, b)| a.hive_type == b.hive_type).count();
        let is_retyped = kept_count < stored.len().min(columns.len());
        for count in is_retyped.then_some(kept_count).into_iter().chain([columns.len()]) {
            client
                .alter_table(&self.database, &self.table, found.with_columns(&columns[..count]))
                .await?;
        }
        Ok(Registration::Updated)
    }

    fn check_is_ours(&self, table: &Table) -> Result<()> {
        let found = match table.location() {
            Some(location) if !is_same_folder(location, &self.location) => {
                format!("a table at {location}")
            }
            Some(_) if table.is_delta() => return Ok(()),
            _ => "not a Delta table".to_owned(),
        };
        Err(Error::Taken { name: self.to_string(), found })
    }
}

/// Engines spell the schemes of one store in several ways.
fn is_same_folder(a: &str, b: &str) -> bool {
    fn parts(location: &str) -> (&str, &str) {
        let (scheme, rest) = location.split_once(":/").unwrap_or(("file", location));
        let store = match scheme {
            "s3a" | "s3n" => "s3",
            "abfs" => "abfss",
            other => other,
        };
        (store, rest.trim_matches('/'))
    }
    parts(a) == parts(b)
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

impl fmt::Display for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Updated => "updated",
            Self::Unchanged => "unchanged",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_known_under_each_spelling_and_no_other_is_taken_for_it() {
        for (a, b) in
            [("file:/a/b", "file:///a/b/"), ("/a/b", "file:/a/b"), ("s3a://a/b", "s3://a/b")]
        {
            assert!(is_same_folder(a, b), "{a} {b}");
        }
        for other in ["s3://a/B", "s3://a/b/c", "gs://a/b", "file:/a/b", "s3://b/b"] {
            assert!(!is_same_folder("s3://a/b", other), "{other}");
        }
    }

    #[test]
    fn addresses_are_read_as_in_hive_site_xml() {
        let metastore = Metastore::new("thrift://a:1, thrift://[::1]/").unwrap();
        assert_eq!(metastore.addresses[..], ["a:1", "[::1]:9083"]);
        for wrong in ["a:1", "http://a:1", "thrift://me:secret@a", "thrift://a/db", "thrift://a,"] {
            assert!(Metastore::new(wrong).is_err(), "{wrong}");
        }
    }
}
