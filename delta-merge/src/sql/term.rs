//! A part of an expression, ready to be computed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, new_empty_array};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

/// `BETWEEN` and `CASE` use an operand more than once, so a short text can ask for many steps.
const MOST_STEPS: usize = 20_000;

/// Fails if any row does.
pub(super) type Values = Result<ArrayRef, ArrowError>;
/// The error says what is not supported.
pub(super) type Compiled = Result<Term, String>;

#[derive(Clone)]
pub(super) struct Term {
    pub(super) data_type: DataType,
    /// Its one value, if it depends on no column.
    pub(super) constant: Option<ArrayRef>,
    step_count: usize,
    compute: Arc<dyn Fn(&RecordBatch) -> Values + Send + Sync>,
}

impl Term {
    pub(super) fn column(at: usize, data_type: DataType) -> Self {
        let compute = Arc::new(move |rows: &RecordBatch| Ok(rows.column(at).clone()));
        Self { data_type, constant: None, step_count: 1, compute }
    }

    pub(super) fn constant(value: impl Array + 'static) -> Self {
        Self::of_value(Arc::new(value))
    }

    fn of_value(value: ArrayRef) -> Self {
        let (data_type, constant) = (value.data_type().clone(), Some(value.clone()));
        let repeat = move |rows: &RecordBatch| {
            take(&value, &UInt32Array::from_value(0, rows.num_rows()), None)
        };
        Self { data_type, constant, step_count: 1, compute: Arc::new(repeat) }
    }

    /// `apply` to the values of `operands`. Its type is what that gives for no rows.
    pub(super) fn of(
        operands: Vec<Self>,
        apply: impl Fn(&[ArrayRef]) -> Values + Send + Sync + 'static,
    ) -> Compiled {
        let constants: Option<Vec<_>> = operands.iter().map(|it| it.constant.clone()).collect();
        if let Some(constants) = constants {
            return apply(&constants).map(Self::of_value).map_err(describe);
        }
        let empty: Vec<_> = operands.iter().map(|it| new_empty_array(&it.data_type)).collect();
        let data_type = apply(&empty).map_err(describe)?.data_type().clone();
        Self::lazy(data_type, operands, move |operands, rows| {
            apply(&operands.iter().map(|it| it.values(rows)).collect::<Result<Vec<_>, _>>()?)
        })
    }

    /// A term that computes only those of its `operands` that it needs.
    pub(super) fn lazy(
        data_type: DataType,
        operands: Vec<Self>,
        apply: impl Fn(&[Self], &RecordBatch) -> Values + Send + Sync + 'static,
    ) -> Compiled {
        let step_count = 1 + operands.iter().map(|it| it.step_count).sum::<usize>();
        if step_count > MOST_STEPS {
            return Err(format!("it takes more than {MOST_STEPS} steps"));
        }
        let compute = Arc::new(move |rows: &RecordBatch| apply(&operands, rows));
        Ok(Self { data_type, constant: None, step_count, compute })
    }

    pub(super) fn map(
        self,
        apply: impl Fn(&ArrayRef) -> Values + Send + Sync + 'static,
    ) -> Compiled {
        Self::of(vec![self], move |values| apply(&values[0]))
    }

    pub(super) fn values(&self, rows: &RecordBatch) -> Values {
        (self.compute)(rows)
    }

    pub(super) fn constant_text(&self) -> Result<String, String> {
        let text = self.constant.as_ref().and_then(|it| it.as_string_view_opt()?.iter().next()?);
        text.map(str::to_owned).ok_or_else(|| "a pattern or a unit must be a string".to_owned())
    }
}

pub(super) fn shared(values: impl Array + 'static) -> Values {
    Ok(Arc::new(values))
}

pub(super) fn failure(cause: impl Into<String>) -> ArrowError {
    ArrowError::ComputeError(cause.into())
}

pub(super) fn describe(error: ArrowError) -> String {
    match error {
        ArrowError::ComputeError(cause) | ArrowError::CastError(cause) => cause,
        other => other.to_string(),
    }
}

/// Fails where a value does not fit.
pub(super) fn strictly(values: &ArrayRef, to: &DataType) -> Values {
    cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
}
