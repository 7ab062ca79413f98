//! From the text of an expression to its values.

use std::collections::BTreeSet;
use std::fmt;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch, StringViewArray, new_null_array,
};
use arrow::compute::concat;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType, Schema};
use arrow::error::ArrowError;
use change_stream::position_of;
use chrono::{DateTime, Utc};
use sqlparser::ast::{
    BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArguments, Ident, UnaryOperator, Value,
};

use super::casts::cast;
use super::logic::{self, Comparison};
use super::numbers::{self, Operator};
use super::syntax::{parse, unescaped};
use super::term::{Compiled, Term, describe};
use super::{functions, parse_type, text, time};

/// Compiling and computing both recurse.
const MOST_LEVELS: usize = 64;

/// What an expression can refer to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) columns: &'a Schema,
    /// Takes the place of Spark's session time zone.
    pub(crate) zone: Tz,
    pub(crate) now: DateTime<Utc>,
}

pub(crate) struct Expression {
    pub(crate) text: String,
    /// The columns that it reads.
    pub(crate) inputs: BTreeSet<usize>,
    term: Term,
}

#[derive(Debug)]
pub(crate) struct Evaluated {
    /// NULL in the rows that failed.
    pub(crate) values: ArrayRef,
    /// Those rows, ascending, each with the cause.
    failures: Vec<(usize, String)>,
}

impl Expression {
    /// An expression whose values are of `data_type`. The error says what is not supported.
    pub(crate) fn new(text: &str, data_type: &DataType, scope: Scope<'_>) -> Result<Self, String> {
        let mut compiler = Compiler { scope, inputs: BTreeSet::new(), level: 0 };
        let term = compiler.term(&parse(text)?)?;
        let term = match data_type {
            DataType::Boolean => logic::condition(term, scope.zone),
            other => cast(term, other, scope.zone),
        };
        Ok(Self { text: text.to_owned(), inputs: compiler.inputs, term: term? })
    }

    pub(crate) fn evaluate(&self, rows: &RecordBatch) -> Result<Evaluated, ArrowError> {
        let (mut parts, mut failures) = (Vec::new(), Vec::new());
        // A kernel fails as a whole, so halving finds the rows at fault.
        let mut pending = vec![(0, rows.num_rows())];
        while let Some((start, len)) = pending.pop() {
            match self.term.values(&rows.slice(start, len)) {
                Ok(values) => parts.push(values),
                Err(_) if len > 1 => {
                    pending.extend([(start + len / 2, len - len / 2), (start, len / 2)])
                }
                Err(cause) => {
                    parts.push(new_null_array(&self.term.data_type, len));
                    failures.extend((len == 1).then(|| (start, describe(cause))));
                }
            }
        }
        let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
        Ok(Evaluated { values: concat(&parts)?, failures })
    }
}

impl Evaluated {
    pub(crate) fn failure_at(&self, row: usize) -> Option<&str> {
        let at = self.failures.binary_search_by_key(&row, |(row, _)| *row).ok()?;
        Some(&self.failures[at].1)
    }

    /// For each row, whether the value is another than in `others`. Two NULLs are the same.
    pub(crate) fn differs_from(&self, others: &ArrayRef) -> Result<BooleanArray, ArrowError> {
        logic::compare_values(&self.values, cmp::distinct, others)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

struct Compiler<'a> {
    scope: Scope<'a>,
    inputs: BTreeSet<usize>,
    level: usize,
}

impl Compiler<'_> {
    fn term(&mut self, expression: &Expr) -> Compiled {
        if self.level == MOST_LEVELS {
            return Err(format!("it is nested more than {MOST_LEVELS} levels deep"));
        }
        self.level += 1;
        let term = match expression {
            Expr::Nested(inner) => self.term(inner),
            Expr::BinaryOp { left, op, right } => self.operation(left, op, right),
            Expr::Function(function) => self.function(function),
            other => self.value(other).or_else(|| self.predicate(other)).unwrap_or_else(|| {
                Err(format!("`{:.80}` is not supported", expression.to_string()))
            }),
        };
        self.level -= 1;
        term
    }

    fn terms<'e>(&mut self, all: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Term>, String> {
        all.into_iter().map(|it| self.term(it)).collect()
    }

    fn call<'e>(&mut self, name: &str, arguments: impl IntoIterator<Item = &'e Expr>) -> Compiled {
        functions::call(name, self.terms(arguments)?, self.scope.zone, self.scope.now)
    }

    /// `None` for the kinds of expression that it does not know.
    fn value(&mut self, expression: &Expr) -> Option<Compiled> {
        const TO_WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let zone = self.scope.zone;
        let cast_to = |term: Compiled, spelt: String| {
            cast(term?, &parse_type(&spelt).map_err(|cause| cause.to_string())?, zone)
        };
        Some(match expression {
            Expr::Identifier(name) => self.column(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(path) => self.column(path),
            Expr::Value(value) => literal(&value.value),
            Expr::TypedString(it) => cast_to(literal(&it.value.value), it.data_type.to_string()),
            Expr::Cast {
                kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, ..
            } => cast_to(self.term(expr), data_type.to_string()),
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => self.term(expr),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                self.term(expr).and_then(numbers::negate)
            }
            Expr::Extract { field, expr, .. } => {
                self.term(expr).and_then(|it| time::extract(&field.to_string(), it, zone))
            }
            Expr::Floor { expr, field } if *field == TO_WHOLE => self.call("floor", [&**expr]),
            Expr::Ceil { expr, field } if *field == TO_WHOLE => self.call("ceil", [&**expr]),
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call("substring", [&**expr, from].into_iter().chain(substring_for.as_deref()))
            }
            Expr::Trim { expr, trim_where: None, trim_what: None, trim_characters: None } => {
                self.call("trim", [&**expr])
            }
            Expr::Case { operand, conditions, else_result, .. } => (|| {
                let mut tests = self.terms(conditions.iter().map(|it| &it.condition))?;
                if let Some(operand) = operand {
                    let operand = self.term(operand)?;
                    let equals = |value| logic::compare(operand.clone(), cmp::eq, value, zone);
                    tests = tests.into_iter().map(equals).collect::<Result<_, _>>()?;
                }
                let results = conditions.iter().map(|it| &it.result).chain(else_result.as_deref());
                logic::case(tests, self.terms(results)?, zone)
            })(),
            _ => return None,
        })
    }

    fn predicate(&mut self, expression: &Expr) -> Option<Compiled> {
        let zone = self.scope.zone;
        let truth = |value: bool| Expr::value(Value::Boolean(value));
        // The parser lets `IS DISTINCT FROM` swallow the conditions after it.
        let is_operand = |it: &Expr| {
            !matches!(it, Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. })
        };
        let (term, is_negated) = match expression {
            Expr::UnaryOp { op: UnaryOperator::Not | UnaryOperator::BangNot, expr } => {
                (self.term(expr), true)
            }
            Expr::IsNull(it) | Expr::IsUnknown(it) => (self.call("isnull", [&**it]), false),
            Expr::IsNotNull(it) | Expr::IsNotUnknown(it) => (self.call("isnull", [&**it]), true),
            Expr::IsTrue(it) => (self.compare(it, cmp::distinct, &truth(true)), true),
            Expr::IsNotTrue(it) => (self.compare(it, cmp::distinct, &truth(true)), false),
            Expr::IsFalse(it) => (self.compare(it, cmp::distinct, &truth(false)), true),
            Expr::IsNotFalse(it) => (self.compare(it, cmp::distinct, &truth(false)), false),
            Expr::IsDistinctFrom(a, b) if is_operand(b) => {
                (self.compare(a, cmp::distinct, b), false)
            }
            Expr::IsNotDistinctFrom(a, b) if is_operand(b) => {
                (self.compare(a, cmp::distinct, b), true)
            }
            Expr::InList { expr, list, negated } => {
                let terms = self.terms([&**expr].into_iter().chain(list));
                (terms.and_then(|terms| logic::is_among(terms, zone)), *negated)
            }
            Expr::Between { expr, negated, low, high } => {
                let between = self.terms([&**expr, low, high]).and_then(|it| {
                    let bound =
                        |by, at: usize| logic::compare(it[0].clone(), by, it[at].clone(), zone);
                    logic::connect(bound(cmp::gt_eq, 1)?, false, bound(cmp::lt_eq, 2)?, zone)
                });
                (between, *negated)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char: None }
            | Expr::ILike { negated, any: false, expr, pattern, escape_char: None } => {
                let ignores_case = matches!(expression, Expr::ILike { .. });
                let like =
                    |it: Vec<Term>| text::like(it[0].clone(), it[1].clone(), ignores_case, zone);
                (self.terms([&**expr, pattern]).and_then(like), *negated)
            }
            _ => return None,
        };
        Some(if is_negated { term.and_then(|it| logic::not(it, zone)) } else { term })
    }

    fn compare(&mut self, a: &Expr, comparison: Comparison, b: &Expr) -> Compiled {
        logic::compare(self.term(a)?, comparison, self.term(b)?, self.scope.zone)
    }

    fn operation(&mut self, a: &Expr, sign: &BinaryOperator, b: &Expr) -> Compiled {
        let (a, b, Scope { zone, now, .. }) = (self.term(a)?, self.term(b)?, self.scope);
        let is_date = a.data_type == DataType::Date32;
        let operator = match sign {
            BinaryOperator::And => return logic::connect(a, false, b, zone),
            BinaryOperator::Or => return logic::connect(a, true, b, zone),
            BinaryOperator::StringConcat => {
                return functions::call("concat", vec![a, b], zone, now);
            }
            BinaryOperator::Plus if is_date => {
                return functions::call("date_add", vec![a, b], zone, now);
            }
            BinaryOperator::Minus if is_date => {
                return functions::call("date_sub", vec![a, b], zone, now);
            }
            BinaryOperator::Plus => Operator::Add,
            BinaryOperator::Minus => Operator::Subtract,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::MyIntegerDivide => Operator::Quotient,
            BinaryOperator::Modulo => Operator::Remainder,
            other => return logic::compare(a, comparison(other)?, b, zone),
        };
        numbers::calculate(a, operator, b, zone)
    }

    fn function(&mut self, function: &Function) -> Compiled {
        let arguments = match &function.args {
            FunctionArguments::None => Some(Vec::new()),
            FunctionArguments::List(list) => list.args.iter().map(plain_argument).collect(),
            FunctionArguments::Subquery(_) => None,
        };
        let arguments = arguments.ok_or_else(|| format!("`{function}` is not supported"))?;
        self.call(&function.name.to_string().to_lowercase(), arguments)
    }

    fn column(&mut self, path: &[Ident]) -> Compiled {
        let missing = |name: &Ident| format!("there is no column or field `{}`", name.value);
        let fields = self.scope.columns.fields();
        let at = position_of(fields, &path[0].value).ok_or_else(|| missing(&path[0]))?;
        self.inputs.insert(at);
        path[1..].iter().try_fold(
            Term::column(at, fields[at].data_type().clone()),
            |parent, name| {
                let DataType::Struct(children) = &parent.data_type else {
                    return Err(missing(name));
                };
                let at = position_of(children, &name.value).ok_or_else(|| missing(name))?;
                parent.map(move |it| Ok(it.as_struct().flatten().1.swap_remove(at)))
            },
        )
    }
}

fn plain_argument(argument: &FunctionArg) -> Option<&Expr> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => Some(expression),
        _ => None,
    }
}

fn comparison(sign: &BinaryOperator) -> Result<Comparison, String> {
    Ok(match sign {
        BinaryOperator::Eq => cmp::eq,
        BinaryOperator::NotEq => cmp::neq,
        BinaryOperator::Lt => cmp::lt,
        BinaryOperator::LtEq => cmp::lt_eq,
        BinaryOperator::Gt => cmp::gt,
        BinaryOperator::GtEq => cmp::gt_eq,
        BinaryOperator::Spaceship => cmp::not_distinct,
        other => return Err(format!("the operator `{other}` is not supported")),
    })
}

fn literal(value: &Value) -> Compiled {
    let text =
        |text, quote| Ok(Term::constant(StringViewArray::from(vec![unescaped(text, quote)?])));
    match value {
        Value::Null => Ok(Term::constant(NullArray::new(1))),
        Value::Boolean(truth) => Ok(Term::constant(BooleanArray::from(vec![*truth]))),
        Value::Number(digits, is_long) => numbers::literal(digits, *is_long),
        Value::SingleQuotedString(escaped) => text(escaped, '\''),
        Value::DoubleQuotedString(escaped) => text(escaped, '"'),
        other => Err(format!("the literal {other} is not supported")),
    }
}
