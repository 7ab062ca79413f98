//! What a table declares about its values: constraints, generated columns, defaults and identities.

use std::collections::BTreeMap;

use deltalake::kernel::{DataType, MetadataValue};

use crate::schema::{Column, Shape};
use crate::{Error, Result};

pub(crate) const GENERATION: &str = "delta.generationExpression";
pub(crate) const DEFAULT: &str = "CURRENT_DEFAULT";
pub(super) const INVARIANT: &str = "delta.invariants";
const IDENTITY_START: &str = "delta.identity.start";
pub(super) const IDENTITY_MARK: &str = "delta.identity.highWaterMark";

/// A condition that every row must meet.
#[derive(Debug, PartialEq)]
pub(crate) struct Constraint {
    pub(crate) feature: &'static str,
    /// For a message, such as "the constraint `adult`".
    pub(crate) title: String,
    pub(crate) expression: String,
}

pub(crate) fn constraints(
    properties: &BTreeMap<String, String>,
    columns: &Column,
) -> Result<Vec<Constraint>> {
    let checks = properties.iter().filter_map(|(property, expression)| {
        let (start, name) = property.split_at_checked("delta.constraints.".len())?;
        start.eq_ignore_ascii_case("delta.constraints.").then(|| {
            let (title, expression) = (format!("the constraint `{name}`"), expression.clone());
            Ok(Constraint { feature: "checkConstraints", title, expression })
        })
    });
    let invariants = columns.fields().into_iter().filter_map(|field| {
        let title = format!("the invariant of `{}`", field.name);
        let stored: serde_json::Value =
            serde_json::from_str(&field.text(INVARIANT)?).unwrap_or_default();
        Some(match stored["expression"]["expression"].as_str() {
            Some(text) => {
                Ok(Constraint { feature: "invariants", title, expression: text.to_owned() })
            }
            None => Err(Error::damaged(title, "the feature `invariants` wants an expression")),
        })
    });
    checks.chain(invariants).collect()
}

/// Whether the table has a value for `column` where a writer has none.
pub(crate) fn is_filled_in(column: &Column) -> bool {
    [GENERATION, DEFAULT, IDENTITY_START].iter().any(|&key| column.metadata.contains_key(key))
}

/// A column that numbers the rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Identity {
    pub(crate) takes_values: bool,
    step: i64,
    start: i64,
    /// The last value that was given out.
    mark: Option<i64>,
}

impl Identity {
    pub(crate) fn of(column: &Column) -> Result<Option<Self>> {
        if !column.metadata.keys().any(|key| key.starts_with("delta.identity.")) {
            return Ok(None);
        }
        let number = |key| column.text(key)?.parse::<i64>().ok();
        let step = number("delta.identity.step")
            .filter(|&step| step != 0 && column.shape == Shape::Leaf(DataType::LONG));
        let (start, step) = number(IDENTITY_START).zip(step).ok_or_else(|| {
            Error::column(
                &column.name,
                "uses `identityColumns`, but is not a `long` with a start and a step",
            )
        })?;
        let takes_values = column.metadata.get("delta.identity.allowExplicitInsert")
            == Some(&MetadataValue::Boolean(true));
        Ok(Some(Self { takes_values, step, start, mark: number(IDENTITY_MARK) }))
    }

    /// The value that is given out after `count` others, unless a `long` cannot hold it.
    pub(crate) fn value_after(&self, count: usize) -> Option<i64> {
        let (start, step) = (i128::from(self.start), i128::from(self.step));
        // `SYNC IDENTITY` can leave the mark between two steps, or before the start.
        let steps_to =
            |mark: i64| ((i128::from(mark) - start) * step.signum()).div_euclid(step.abs());
        let used = self.mark.map_or(0, |mark| (steps_to(mark) + 1).max(0));
        i64::try_from(start.checked_add((used + count as i128).checked_mul(step)?)?).ok()
    }
}
