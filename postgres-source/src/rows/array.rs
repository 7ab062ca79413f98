//! The text of an array.

use std::borrow::Cow;

/// The items, with `None` for NULL. `None` unless it has one dimension that starts at 1.
pub(crate) fn items_of(text: &str) -> Option<Vec<Option<Cow<'_, str>>>> {
    let (mut rest, mut items) = (text.strip_prefix('{')?.strip_suffix('}')?, Vec::new());
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix('"') {
            let (mut item, mut letters) = (String::new(), quoted.chars());
            loop {
                match letters.next()? {
                    '"' => break,
                    '\\' => item.push(letters.next()?),
                    letter => item.push(letter),
                }
            }
            items.push(Some(item.into()));
            rest = letters.as_str().strip_prefix(',').unwrap_or(letters.as_str());
        } else if rest.starts_with('{') {
            return None;
        } else {
            let item;
            (item, rest) = rest.split_once(',').unwrap_or((rest, ""));
            items.push((item != "NULL").then_some(item.into()));
        }
    }
    Some(items)
}
