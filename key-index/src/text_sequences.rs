//! Sequence values that are text, whose order need not be the one that was meant.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;

use crate::{Error, Result};

/// Refuses a text column in which two values of one key would swap if they were read for what they mean.
/// Each of `runs` is some of its values, with the key of each.
pub(crate) fn check_order(name: &str, runs: &[(ArrayRef, Vec<Option<u32>>)]) -> Result<()> {
    let mut values = Vec::new();
    for (column, keys) in runs {
        let texts = column.as_string_view().iter();
        values.extend(keys.iter().zip(texts).filter_map(|(key, text)| key.zip(text)));
    }
    values.sort_unstable();
    for pair in values.windows(2) {
        if let [(key, earlier), (other_key, later)] = *pair
            && key == other_key
            && by_meaning(earlier, later) == Some(Ordering::Greater)
        {
            let problem = format!(
                "is a sequence column of type string, in which `{later:.40}` would count as newer \
                 than `{earlier:.40}`; merge into a new table, in which it is a number, a \
                 timestamp or text of one length"
            );
            return Err(Error::column(name, problem));
        }
    }
    Ok(())
}

/// The order of two numbers, times or log positions, or of two texts that first differ in a whole
/// number, as `v9` and `v10`.
fn by_meaning(a: &str, b: &str) -> Option<Ordering> {
    let number = |text: &str| {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte));
        text.parse::<f64>().ok().filter(|_| is_plain)
    };
    let time = |text: &str| string_to_timestamp_nanos(text).ok();
    let postgres_position = |text: &str| {
        let (high, low) = text.split_once('/')?;
        u32::from_str_radix(high, 16).ok().zip(u32::from_str_radix(low, 16).ok())
    };
    let by_number = || number(a)?.partial_cmp(&number(b)?).filter(|order| order.is_ne());
    by_number()
        .or_else(|| Some(time(a)?.cmp(&time(b)?)))
        .or_else(|| Some(postgres_position(a)?.cmp(&postgres_position(b)?)))
        .or_else(|| by_first_different_number(a.as_bytes(), b.as_bytes()))
}

fn by_first_different_number(a: &[u8], b: &[u8]) -> Option<Ordering> {
    // Values of one length, such as hexadecimal ids, are made to be compared as text.
    if a.len() == b.len() {
        return None;
    }
    let common = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let start = a[..common].iter().rposition(|it| !it.is_ascii_digit()).map_or(0, |at| at + 1);
    let run = |text: &[u8]| {
        let length = text[start..].iter().take_while(|it| it.is_ascii_digit()).count();
        str::from_utf8(&text[start..start + length]).ok()?.parse::<u128>().ok()
    };
    Some(run(a)?.cmp(&run(b)?))
}
