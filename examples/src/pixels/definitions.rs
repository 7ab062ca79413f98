//! Where schemas and keys come from.

use std::sync::Arc;
use std::time::Duration;

use crate::process::{UsageError, describe};
use anyhow::{Result, anyhow};
use pixels_benchdefs::Benchmark;
use pixels_metadata::{CachedCatalog, Catalog, MetadataClient, TableDefinition};

use crate::settings::known::{BENCHMARK, METADATA_HOST, METADATA_PORT};
use crate::settings::{Settings, Tables};

const CACHE_TIME: Duration = Duration::from_secs(60);

/// A catalog whose errors say which settings chose it.
#[derive(Debug, Clone)]
pub struct Definitions {
    pub catalog: Arc<dyn Catalog>,
    origin: String,
}

impl Definitions {
    /// `host` and `port` are positional arguments, which come before any setting.
    pub fn new(settings: &Settings, host: Option<&str>, port: Option<u16>) -> Result<Self> {
        let benchmark = settings.require(&BENCHMARK)?;
        if !benchmark.trim().eq_ignore_ascii_case("none") {
            let origin = settings.origin(&BENCHMARK);
            let catalog = Arc::new(load_benchmark(&benchmark, &origin)?);
            return Ok(Self { catalog, origin: format!("in `{benchmark}`, from {origin}") });
        }
        let origin = match host {
            Some(_) => "the metadata service in the arguments".to_owned(),
            None => format!(
                "host from {}, port from {}",
                settings.origin(&METADATA_HOST),
                settings.origin(&METADATA_PORT)
            ),
        };
        let address = endpoint(
            host.unwrap_or(&settings.require(&METADATA_HOST)?),
            port.unwrap_or(settings.require(&METADATA_PORT)?),
        );
        let client = MetadataClient::new(&address)
            .map_err(|error| UsageError(format!("{error} ({origin})")))?;
        Ok(Self::of(Arc::new(CachedCatalog::new(Arc::new(client), CACHE_TIME)), origin))
    }

    pub fn of(catalog: Arc<dyn Catalog>, origin: String) -> Self {
        Self { catalog, origin }
    }

    pub async fn table(&self, database: &str, table: &str) -> Result<Arc<TableDefinition>> {
        self.catalog.table(database, table).await.map_err(|error| self.explain(&error))
    }

    pub async fn names(&self, database: &str, tables: Tables) -> Result<Vec<String>> {
        let names = match tables {
            Tables::Named(names) => names,
            Tables::All => {
                self.catalog.table_names(database).await.map_err(|e| self.explain(&e))?
            }
        };
        anyhow::ensure!(!names.is_empty(), "database `{database}` has no tables ({})", self.origin);
        Ok(names)
    }

    fn explain(&self, error: &pixels_metadata::Error) -> anyhow::Error {
        anyhow!("{error} ({})", self.origin)
    }
}

pub fn load_benchmark(name: &str, origin: &str) -> Result<Benchmark, UsageError> {
    Benchmark::load(name)
        .map_err(|error| UsageError(format!("{origin}: {}", describe(&error.into()))))
}

pub fn endpoint(host: &str, port: u16) -> String {
    match host.trim().parse::<std::net::Ipv6Addr>() {
        Ok(address) => format!("http://[{address}]:{port}"),
        Err(_) => format!("http://{}:{port}", host.trim()),
    }
}
