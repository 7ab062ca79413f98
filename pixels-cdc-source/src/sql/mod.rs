//! The change stream as a DataFusion table.

mod options;
mod query;
mod scan;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::{
    catalog::{Session, TableProvider, TableProviderFactory},
    common::{DataFusionError, Result, plan_err},
    logical_expr::{CreateExternalTable, Expr, TableProviderFilterPushDown, TableType},
    physical_plan::ExecutionPlan,
};
use pixels_metadata::{Catalog, MetadataClient, TableDefinition};
use tokio_util::task::TaskTracker;

use crate::{DecodeOptions, SpoolLocation, TableUrl, change_schema};
use options::Options;
pub use query::PixelsQuery;
use query::Watch;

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
            factory: self.clone(),
            endpoint,
            definition,
            catalog,
            options,
            watch: Watch::default(),
        }))
    }
}

#[derive(Clone, Debug)]
struct PixelsTable {
    factory: PixelsTableFactory,
    endpoint: String,
    definition: Arc<TableDefinition>,
    catalog: Arc<dyn Catalog>,
    options: Options,
    watch: Watch,
}

impl PixelsTable {
    fn spool(&self) -> &SpoolLocation {
        self.options.spool.as_ref().unwrap_or(&self.factory.spool)
    }
}

#[async_trait]
impl TableProvider for PixelsTable {
    fn schema(&self) -> SchemaRef {
        change_schema(&self.definition)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Only a scan that filters can be given the limit, and so know which rows were read.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Exact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        scan::plan(self.clone(), session, projection, filters, limit)
    }
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
