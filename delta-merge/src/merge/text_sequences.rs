//! Sequence values that are text, whose order need not be the one that was meant.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, AsArray};

use crate::{Error, Result};

/// Refuses a text column in which two values of one key would swap if they were read as numbers.
/// Each of `runs` is some of its values, with the key of each.
pub(super) fn check_order(name: &str, runs: &[(&ArrayRef, &[Option<u32>])]) -> Result<()> {
    let mut values = Vec::new();
    for (column, keys) in runs {
        let texts = column.as_string_view().iter();
        values.extend(keys.iter().zip(texts).filter_map(|(key, text)| key.zip(text)));
    }
    values.sort_unstable();
    for pair in values.windows(2) {
        if let [(key, earlier), (other_key, later)] = *pair
            && key == other_key
            && by_number(earlier, later) == Some(Ordering::Greater)
        {
            let problem = format!(
                "is a sequence column of type string, in which `{later:.40}` would count as newer \
                 than `{earlier:.40}`; give it a numeric type, or pad its numbers with zeros"
            );
            return Err(Error::column(name, problem));
        }
    }
    Ok(())
}

/// The order of two numbers, or of two texts that first differ in a whole number, as `v9` and `v10`.
fn by_number(a: &str, b: &str) -> Option<Ordering> {
    let number = |text: &str| {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte));
        text.parse::<f64>().ok().filter(|_| is_plain)
    };
    if let Some((a, b)) = number(a).zip(number(b)) {
        return a.partial_cmp(&b);
    }
    // Values of one length, such as hexadecimal ids, are made to be compared as text.
    let (a, b) = Some((a.as_bytes(), b.as_bytes())).filter(|(a, b)| a.len() != b.len())?;
    let common = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let start = a[..common].iter().rposition(|it| !it.is_ascii_digit()).map_or(0, |at| at + 1);
    let run = |text: &[u8]| {
        let length = text[start..].iter().take_while(|it| it.is_ascii_digit()).count();
        str::from_utf8(&text[start..start + length]).ok()?.parse::<u128>().ok()
    };
    let is_fraction = a[..start].ends_with(b".");
    Some(run(a)?.cmp(&run(b)?)).filter(|_| !is_fraction)
}
