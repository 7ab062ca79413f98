//! Spark's functions, by name.

use arrow::array::timezone::Tz;
use arrow::compute::kernels::{cmp, comparison};
use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};

use super::casts::cast;
use super::numbers::{self, Operator};
use super::term::{Compiled, Term};
use super::{logic, text, time};
use crate::schema::instant_type;

/// `name` is in lower case.
pub(super) fn call(name: &str, all: Vec<Term>, zone: Tz, now: DateTime<Utc>) -> Compiled {
    let at = |at: usize| all[at].clone();
    let of_texts = |apply: fn(&[&str]) -> String| {
        text::by_row(all.clone(), Vec::new(), zone, move |texts, _| apply(texts))
    };
    let cut = |apply: fn(&str, &[i32]) -> String| {
        text::by_row(vec![at(0)], all[1..].to_vec(), zone, move |it, numbers| apply(it[0], numbers))
    };
    match (name, all.len()) {
        ("coalesce", 1..) | ("nvl" | "ifnull", 2) => logic::coalesce(all, zone),
        ("if", 3) => logic::case(vec![at(0)], vec![at(1), at(2)], zone),
        ("nullif", 2) => logic::null_if(at(0), at(1), zone),
        ("isnull" | "isnotnull", 1) => logic::null_test(at(0), name == "isnull"),
        ("greatest", 2..) => logic::extreme(all, cmp::gt, zone),
        ("least", 2..) => logic::extreme(all, cmp::lt, zone),

        ("abs", 1) => numbers::abs(at(0), zone),
        ("floor" | "ceil" | "ceiling", 1) => numbers::to_whole(at(0), name != "floor"),
        ("round", 1 | 2) => numbers::round(at(0), all.get(1), zone),
        ("mod", 2) => numbers::calculate(at(0), Operator::Remainder, at(1), zone),
        ("pmod", 2) => numbers::positive_remainder(at(0), at(1), zone),
        ("isnan", 1) => numbers::is_nan(at(0), zone),

        ("upper" | "ucase", 1) => of_texts(|it| it[0].to_uppercase()),
        ("lower" | "lcase", 1) => of_texts(|it| it[0].to_lowercase()),
        ("trim", 1) => of_texts(|it| it[0].trim_matches(' ').to_owned()),
        ("ltrim", 1) => of_texts(|it| it[0].trim_start_matches(' ').to_owned()),
        ("rtrim", 1) => of_texts(|it| it[0].trim_end_matches(' ').to_owned()),
        ("concat", 1..) => of_texts(|it| it.concat()),
        ("replace", 2 | 3) => of_texts(|it| match it[1] {
            "" => it[0].to_owned(),
            old => it[0].replace(old, it.get(2).unwrap_or(&"")),
        }),
        ("concat_ws", 1..) => text::join(all, zone),
        ("substring" | "substr", 2 | 3) => {
            cut(|it, n| text::substring(it, n[0], n.get(1).copied().unwrap_or(i32::MAX)))
        }
        ("left", 2) => cut(|it, n| text::substring(it, 1, n[0])),
        ("right", 2) => cut(|it, n| text::substring(it, n[0].saturating_neg(), n[0])),
        ("lpad" | "rpad", 2 | 3) => {
            text::pad([&all[..1], &all[2..]].concat(), at(1), name == "lpad", zone)
        }
        ("length" | "len" | "char_length" | "character_length", 1) => text::length(at(0), zone),
        ("startswith", 2) => text::test(at(0), comparison::starts_with, at(1), zone),
        ("endswith", 2) => text::test(at(0), comparison::ends_with, at(1), zone),
        ("contains", 2) => text::test(at(0), comparison::contains, at(1), zone),

        (_, 1) if let Some(get) = time::part_named(name) => time::part(at(0), get, zone),
        ("date_part" | "datepart", 2) => time::extract(&all[0].constant_text()?, at(1), zone),
        ("to_date" | "date", 1) => cast(at(0), &DataType::Date32, zone),
        ("to_timestamp" | "timestamp", 1) => cast(at(0), &instant_type(), zone),
        ("date_format", 2) => time::format(at(0), &all[1].constant_text()?, zone),
        ("trunc", 2) => time::first_day(at(0), &all[1].constant_text()?, zone),
        ("date_trunc", 2) => time::truncate(at(1), &all[0].constant_text()?, zone),
        ("date_add" | "date_sub", 2) => {
            let operator = if name == "date_add" { Operator::Add } else { Operator::Subtract };
            let day = numbers::calculate(time::day_number(at(0), zone)?, operator, at(1), zone)?;
            time::day_of_number(day, zone)
        }
        ("datediff" | "date_diff", 2) => {
            let (end, start) = (time::day_number(at(0), zone)?, time::day_number(at(1), zone)?);
            numbers::calculate(end, Operator::Subtract, start, zone)
        }
        ("current_timestamp" | "now", 0) => Ok(time::instant(now)),
        ("current_date", 0) => cast(time::instant(now), &DataType::Date32, zone),
        (_, count) => Err(format!("the function `{name}` with {count} arguments is not supported")),
    }
}
