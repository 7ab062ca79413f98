//! Delta tables through deltalake's provider, each query reading the latest version.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{CreateExternalTable, Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use delta_merge::TableReader;
use deltalake::delta_datafusion::TableProviderBuilder;
use deltalake::logstore::{LogStoreRef, StorageConfig, default_logstore};
use lake_store::object_store::prefix::PrefixStore;
use pixels_examples::settings::Settings;
use url::Url;

#[derive(Debug)]
pub(crate) struct DeltaFactory(pub(crate) Settings);

#[async_trait]
impl TableProviderFactory for DeltaFactory {
    async fn create(
        &self,
        _: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let [path] = &command.locations[..] else { return plan_err!("give one LOCATION") };
        if let Some(option) = command.options.keys().min() {
            return plan_err!(
                "DELTA has no option `{}`; see --storage-option",
                option.trim_start_matches("format.")
            );
        }
        let location = self.0.location(path).map_err(|error| plan_datafusion_err!("{error}"))?;
        // For its messages about a missing table or an unknown feature.
        TableReader::open(location.clone())
            .await
            .map_err(|error| DataFusionError::External(error.into()))?;
        let url = match location.local_path() {
            Some(folder) => Url::from_directory_path(folder).ok(),
            None => Url::parse(&format!("{location}/")).ok(),
        };
        let url =
            url.ok_or_else(|| plan_datafusion_err!("{location} cannot be written as a URL"))?;
        let folder =
            Arc::new(PrefixStore::new(location.store().clone(), location.prefix().clone()));
        let log =
            default_logstore(folder, location.store().clone(), &url, &StorageConfig::default());
        Ok(Arc::new(LatestVersion { schema: latest(&log).await?.schema(), log }))
    }
}

async fn latest(log: &LogStoreRef) -> Result<Arc<dyn TableProvider>> {
    TableProviderBuilder::default().with_log_store(log.clone()).await
}

struct LatestVersion {
    log: LogStoreRef,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for LatestVersion {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = latest(&self.log).await?;
        // Columns may have been added since the table was created here.
        let (known, current) = (&self.schema, table.schema());
        let wanted = projection.cloned().unwrap_or_else(|| (0..known.fields().len()).collect());
        let positions = wanted
            .iter()
            .map(|&at| current.index_of(known.field(at).name()))
            .collect::<Result<_, _>>()?;
        table.scan(session, Some(&positions), filters, limit).await
    }
}

impl std::fmt::Debug for LatestVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "LatestVersion({})", self.log.root_url())
    }
}
