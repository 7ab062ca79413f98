//! The change stream as a DataFusion table.

mod options;
mod query;
mod scan;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    catalog::{Session, TableProvider, TableProviderFactory},
    common::{Result, plan_err},
    logical_expr::CreateExternalTable,
};
use pixels_metadata::{Catalog, MetadataClient};
use tokio_util::task::TaskTracker;

use crate::{DecodeOptions, SpoolLocation, TableUrl};
use options::Options;
pub use query::PixelsQuery;
use table::{PixelsTable, Watch, external};

/// Makes tables `STORED AS PIXELS LOCATION 'pixels://host:port/database/table'`.
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `end_when_idle` | Whether a query ends once the source is silent | `false` |
/// | `idle_ms` | How long the silence must last | 1000 |
/// | `metadata_host`, `metadata_port` | The metadata service, unless the factory has a catalog | The URL's host, 18888 |
/// | `bucket_count` | The server's `node.bucket.num` | 128 |
/// | `checkpoint_location` | A local folder for the spool | The factory's |
///
/// Planning and `EXPLAIN` never poll. A query takes records off the server into the spool, where
/// they stay until a [`PixelsQuery`] says that they have been delivered. One query reads a table at
/// a time.
#[derive(Clone, Debug)]
pub struct PixelsTableFactory {
    spool: SpoolLocation,
    catalog: Option<Arc<dyn Catalog>>,
    decode: DecodeOptions,
    /// The sources that are closing.
    closing: TaskTracker,
}

impl PixelsTableFactory {
    /// A factory whose tables spool at `checkpoint`.
    pub fn new(checkpoint: SpoolLocation) -> Self {
        let closing = TaskTracker::new();
        closing.close();
        Self { spool: checkpoint, catalog: None, decode: DecodeOptions::default(), closing }
    }

    /// Takes schemas from `catalog`, not from the metadata service.
    #[must_use]
    pub fn with_catalog(self, catalog: Arc<dyn Catalog>) -> Self {
        Self { catalog: Some(catalog), ..self }
    }

    /// How to read the values whose form differs between servers.
    #[must_use]
    pub fn with_decode_options(self, decode: DecodeOptions) -> Self {
        Self { decode, ..self }
    }

    /// Waits until the queries that were dropped have their polls in flight spooled. Call it before
    /// the process ends.
    pub async fn settle(&self) {
        self.closing.wait().await;
    }
}

#[async_trait]
impl TableProviderFactory for PixelsTableFactory {
    async fn create(
        &self,
        _: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let [location] = &command.locations[..] else { return plan_err!("give one LOCATION") };
        let url: TableUrl = location.parse().map_err(external)?;
        let options = Options::parse(&command.options)?;
        let catalog = match &self.catalog {
            Some(catalog) => Arc::clone(catalog),
            None => {
                let host = options.metadata_host.as_deref().unwrap_or(url.host());
                Arc::new(
                    MetadataClient::new(format!("http://{host}:{}", options.metadata_port))
                        .map_err(external)?,
                )
            }
        };
        let definition = catalog.table(url.database(), url.table()).await.map_err(external)?;
        if let Some(column) = command.schema.fields().first() {
            return plan_err!(
                "the catalog has the columns of a PIXELS table; remove `{}` and the others",
                column.name()
            );
        }
        let endpoint = format!("http://{}:{}", url.host(), url.port());
        Ok(Arc::new(PixelsTable {
            spool: options.spool.clone().unwrap_or_else(|| self.spool.clone()),
            decode: self.decode,
            closing: self.closing.clone(),
            endpoint,
            definition,
            catalog,
            options,
            watch: Watch::default(),
        }))
    }
}
