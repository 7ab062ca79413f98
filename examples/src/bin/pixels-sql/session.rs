//! DataFusion with our three kinds of table.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use arrow::array::RecordBatch;
use datafusion::common::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use futures::TryStreamExt;
use pixels_benchdefs::GeneratedTableFactory;
use pixels_cdc_source::{PixelsQuery, PixelsTableFactory};
use pixels_examples::output::{self, Format, RowPrinter};
use pixels_examples::pixels::{Definitions, SourceSettings, spool_location};
use pixels_examples::settings::{Settings, known};

use crate::delta::DeltaFactory;
use crate::names::plan_in_any_case;

/// A longer result is printed as several tables, so that it need not be held whole.
const MOST_ROWS_IN_A_FRAME: usize = 100_000;

pub(crate) struct Session {
    context: SessionContext,
    pixels: PixelsTableFactory,
    format: Format,
}

impl Session {
    pub(crate) fn new(settings: Settings, checkpoint: &str, format: Format) -> Result<Self> {
        let mut pixels = PixelsTableFactory::new(spool_location(&settings.location(checkpoint)?))
            .with_decode_options(SourceSettings::read(&settings, None, None)?.decode);
        if settings
            .explicit(&known::BENCHMARK)?
            .or(settings.explicit(&known::METADATA_HOST)?)
            .is_some()
            || settings.explicit(&known::METADATA_PORT)?.is_some()
        {
            pixels = pixels.with_catalog(Definitions::new(&settings, None, None)?.catalog);
        }
        let config =
            SessionConfig::new().with_information_schema(true).with_round_robin_repartition(false);
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_default_features()
            .with_table_factory("GENERATED".into(), Arc::new(GeneratedTableFactory::new()))
            .with_table_factory("PIXELS".into(), Arc::new(pixels.clone()))
            .with_table_factory("DELTA".into(), Arc::new(DeltaFactory(settings)));
        Ok(Self { context: state.build().into(), pixels, format })
    }

    pub(crate) async fn run(&self, statement: Statement) -> Result<()> {
        let plan =
            self.context.state().optimize(&plan_in_any_case(&self.context, statement).await?)?;
        let query = PixelsQuery::begin(&plan)?;
        let physical =
            async { self.context.execute_logical_plan(plan).await?.create_physical_plan().await };
        let physical = physical.await.map_err(explain)?;
        let is_live = physical.boundedness().is_unbounded() || self.format != Format::Table;
        let mut batches = execute_stream(physical, self.context.task_ctx())?;

        let mut printer = RowPrinter::new(self.format);
        // So that a result with no rows still shows its columns.
        let no_rows = RecordBatch::new_empty(batches.schema());
        let mut held = Vec::from_iter(Some(no_rows).filter(|it| it.num_columns() > 0));
        while let Some(batch) = batches.try_next().await? {
            held.extend(Some(batch).filter(|it| it.num_rows() > 0));
            if is_live
                || held.iter().map(RecordBatch::num_rows).sum::<usize>() >= MOST_ROWS_IN_A_FRAME
            {
                printer.print(&std::mem::take(&mut held))?;
                // Changes that nobody has seen must stay in their spool.
                if output::is_closed() {
                    return Ok(());
                }
                query.delivered().await?;
            }
        }
        printer.print(&held)?;
        if !output::is_closed() {
            query.finish().await?;
        }
        Ok(())
    }

    pub(crate) async fn settle(&self) {
        self.pixels.settle().await;
    }
}

fn explain(error: DataFusionError) -> anyhow::Error {
    if error.to_string().contains("SanityCheckPlan") {
        return anyhow!(
            "the query needs all rows of a table that has no end; create that with OPTIONS ('end_when_idle' 'true')"
        );
    }
    error.into()
}

/// Whether `sql` is blank, or ends with a semicolon that is in no string or comment.
pub(crate) fn is_complete(sql: &str) -> bool {
    Tokenizer::new(&GenericDialect, sql).tokenize().is_ok_and(|tokens| {
        let last = tokens.iter().rfind(|token| !matches!(token, Token::Whitespace(_)));
        last.is_none_or(|token| *token == Token::SemiColon)
    })
}
