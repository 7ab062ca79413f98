//! Column names in any letter case. DataFusion would look for `accountID` as `accountid`.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use anyhow::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, Expr, Ident, Query, SelectItem, SetExpr, VisitMut, VisitorMut,
};

/// Plans the statement as it is or, failing that, with its names respelt or taken to the letter.
pub(crate) async fn plan_in_any_case(
    context: &SessionContext,
    statement: Statement,
) -> Result<LogicalPlan> {
    let mut state = context.state();
    if let Ok(plan) = state.statement_to_plan(statement.clone()).await {
        return Ok(plan);
    }
    let mut respelt = statement.clone();
    match_letter_case(context, &mut respelt).await?;
    let error = match state.statement_to_plan(respelt).await {
        Ok(plan) => return Ok(plan),
        Err(error) => error,
    };
    state.config_mut().options_mut().sql_parser.enable_ident_normalization = false;
    Ok(state.statement_to_plan(statement).await.map_err(|_| error)?)
}

/// Quotes each bare name that one column of the statement's tables has, spelt as that column is.
async fn match_letter_case(context: &SessionContext, statement: &mut Statement) -> Result<()> {
    let mut columns = Columns(BTreeSet::new());
    for table in context.state().resolve_table_references(statement)? {
        if let Ok(table) = context.table_provider(table).await {
            columns.0.extend(table.schema().fields().iter().map(|field| field.name().clone()));
        }
    }
    let _ = inner(statement).map(|statement| statement.visit(&mut columns));
    Ok(())
}

fn inner(statement: &mut Statement) -> Option<&mut ast::Statement> {
    match statement {
        Statement::Statement(statement) => Some(statement),
        Statement::Explain(explain) => inner(&mut explain.statement),
        _ => None,
    }
}

struct Columns(BTreeSet<String>);

impl Columns {
    fn respell(&self, name: &mut Ident) {
        let alike: Vec<_> =
            self.0.iter().filter(|column| column.eq_ignore_ascii_case(&name.value)).collect();
        let column = alike.iter().find(|column| alike.len() == 1 || ***column == name.value);
        if let Some(column) =
            column.filter(|it| name.quote_style.is_none() && it.contains(char::is_uppercase))
        {
            *name = Ident::with_quote('"', *column);
        }
    }
}

impl VisitorMut for Columns {
    type Break = ();

    /// An alias is respelt too, or the names that refer to it would no longer find it.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let SetExpr::Select(select) = query.body.as_mut() {
            for item in &mut select.projection {
                if let SelectItem::ExprWithAlias { alias, .. } = item {
                    self.respell(alias);
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        match expression {
            Expr::Identifier(name) => self.respell(name),
            Expr::CompoundIdentifier(path) => {
                path.last_mut().into_iter().for_each(|name| self.respell(name))
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
