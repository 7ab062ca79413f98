//! Where schemas and keys come from.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use lake_store::Patience;
use pixels_benchdefs::Benchmark;
use pixels_metadata::{CachedCatalog, Catalog, MetadataClient, TableDefinition};

use crate::process::{UsageError, describe};
use crate::settings::known::{BENCHMARK, METADATA_HOST, METADATA_PORT};
use crate::settings::{Settings, Tables};

const CACHE_TIME: Duration = Duration::from_secs(60);

/// A catalog whose errors say which settings chose it.
#[derive(Debug, Clone)]
pub struct Definitions {
    pub catalog: Arc<dyn Catalog>,
    origin: String,
    patience: Patience,
}

impl Definitions {
    /// `host` and `port` are positional arguments, which come before any setting.
    pub fn new(settings: &Settings, host: Option<&str>, port: Option<u16>) -> Result<Self> {
        let benchmark = settings.require(&BENCHMARK)?;
        if !benchmark.trim().eq_ignore_ascii_case("none") {
            let origin = settings.origin(&BENCHMARK);
            let catalog = Arc::new(load_benchmark(&benchmark, &origin)?);
            return Ok(Self::of(catalog, format!("in `{benchmark}`, from {origin}")));
        }
        Self::of_service(settings, host, port)
    }

    /// A metadata host in the arguments overrides a benchmark from a properties file, but not
    /// `--benchmark`.
    pub fn named_in_arguments(
        settings: &Settings,
        host: Option<&str>,
        port: Option<u16>,
    ) -> Result<Self> {
        match host.is_none() || settings.is_flag(&BENCHMARK) {
            true => Self::new(settings, host, port),
            false => Self::of_service(settings, host, port),
        }
    }

    fn of_service(settings: &Settings, host: Option<&str>, port: Option<u16>) -> Result<Self> {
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
        Self { catalog, origin, patience: Patience::default() }
    }

    /// Waits for a service that is away.
    pub fn with_patience(self, patience: Patience) -> Self {
        Self { patience, ..self }
    }

    pub async fn table(&self, database: &str, table: &str) -> Result<Arc<TableDefinition>> {
        self.look_up(|| self.catalog.table(database, table)).await
    }

    pub async fn names(&self, database: &str, tables: Tables) -> Result<Vec<String>> {
        let names = match tables {
            Tables::Named(names) => names,
            Tables::All => self.look_up(|| self.catalog.table_names(database)).await?,
        };
        anyhow::ensure!(!names.is_empty(), "database `{database}` has no tables ({})", self.origin);
        Ok(names)
    }

    async fn look_up<T, F: Future<Output = pixels_metadata::Result<T>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T> {
        let what = format!("look up tables ({})", self.origin);
        self.patience.retry(&what, call).await.map_err(|error| self.explain(&error))
    }

    pub fn explain(&self, error: &pixels_metadata::Error) -> anyhow::Error {
        anyhow!("{error} ({})", self.origin)
    }
}

pub fn load_benchmark(name: &str, origin: &str) -> Result<Benchmark, UsageError> {
    Benchmark::load(name)
        .map_err(|error| UsageError(format!("{origin}: {}", describe(&error.into()))))
}

/// A host that starts with `https://` is reached over TLS.
pub fn endpoint(host: &str, port: u16) -> String {
    let host = host.trim();
    let (scheme, host) = host.strip_prefix("https://").map_or(("http", host), |it| ("https", it));
    match host.parse::<std::net::Ipv6Addr>() {
        Ok(address) => format!("{scheme}://[{address}]:{port}"),
        Err(_) => format!("{scheme}://{host}:{port}"),
    }
}
