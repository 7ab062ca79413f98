//! YAML, JSON and XML, each read as the same flat list of keys and values.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use file_source::read_text;
use serde_yaml_ng::Value;

/// A key is its path in the tree, joined by dots.
pub(super) type Entries = BTreeMap<String, String>;

pub(super) fn read(path: &Path) -> Result<Entries> {
    let (extension, mut entries) =
        (path.extension().unwrap_or_default().to_ascii_lowercase(), Entries::new());
    match extension.to_str() {
        Some("yaml" | "yml") => {
            add_value(&mut entries, "", serde_yaml_ng::from_str(&read_text(path)?)?)?
        }
        // As YAML's value, which unlike JSON's refuses a key that is there twice.
        Some("json") => add_value(&mut entries, "", serde_json::from_str(&read_text(path)?)?)?,
        Some("xml") => {
            let text = read_text(path)?;
            add_element(
                &mut entries,
                "",
                roxmltree::Document::parse(text.trim_start())?.root_element(),
            )?;
        }
        _ => bail!("a job file's name ends in .yaml, .json or .xml"),
    }
    Ok(entries)
}

fn add_value(entries: &mut Entries, key: &str, value: Value) -> Result<()> {
    match value {
        Value::Mapping(mapping) => mapping.into_iter().try_for_each(|(name, value)| {
            add_value(entries, &child(key, &scalar(key, name)?), value)
        }),
        _ if key.is_empty() => bail!("it holds no job; a job starts with `actor`"),
        other => add(entries, key, &scalar(key, other)?),
    }
}

fn scalar(key: &str, value: Value) -> Result<String> {
    Ok(match value {
        Value::Null => String::new(),
        Value::Bool(value) => value.to_string(),
        Value::Number(value) => value.to_string(),
        Value::String(value) => value,
        _ => bail!("`{key}` takes one plain value"),
    })
}

fn add_element(
    entries: &mut Entries,
    parent: &str,
    element: roxmltree::Node<'_, '_>,
) -> Result<()> {
    let key = child(parent, element.tag_name().name());
    for attribute in element.attributes().filter(|attribute| attribute.namespace().is_none()) {
        add(entries, &child(&key, attribute.name()), attribute.value())?;
    }
    let text: String =
        element.children().filter(|node| node.is_text()).filter_map(|node| node.text()).collect();
    add(entries, &key, &text)?;
    element
        .children()
        .filter(|node| node.is_element())
        .try_for_each(|node| add_element(entries, &key, node))
}

fn add(entries: &mut Entries, key: &str, value: &str) -> Result<()> {
    ensure!(
        entries.insert(key.to_owned(), value.trim().to_owned()).is_none(),
        "`{key}` is there twice"
    );
    Ok(())
}

fn child(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
}
