//! A client's settings, from storage options and the environment.

use std::str::FromStr;

use url::Url;

use crate::{Error, Result};

const PREFIXES: [&str; 3] = ["aws_", "azure_", "google_"];

/// How one cloud's settings are spelt and rule each other out. `K` is their key in `object_store`.
pub(super) struct Cloud<K> {
    pub(super) name: &'static str,
    /// How its options begin. Its variables begin likewise, in upper case.
    pub(super) prefix: &'static str,
    /// Whether an option rules out a variable of another name, which the client would otherwise
    /// prefer to it or mix with it.
    pub(super) overrides: fn(K, K) -> bool,
}

impl<K: FromStr + Copy + PartialEq> Cloud<K> {
    /// The variables and then the options, so that the last of a key counts.
    ///
    /// The options of other clouds are passed over, as a table and its spool may be in different ones.
    pub(super) fn settings(&self, options: &[(String, String)]) -> Result<Vec<(K, String)>> {
        let mut explicit = Vec::new();
        for (name, value) in options {
            let lower = name.to_ascii_lowercase();
            if PREFIXES.iter().any(|it| *it != self.prefix && lower.starts_with(it)) {
                continue;
            }
            // A mistyped pair may have a secret in what is taken for its name.
            let name = name
                .split(|it: char| !it.is_ascii_alphanumeric() && !"_.-".contains(it))
                .next()
                .unwrap_or_default();
            let unknown =
                |_| Error::Invalid(format!("`{name}` is not {} storage option", self.name));
            explicit.push((lower.parse().map_err(unknown)?, value.clone()));
        }
        let upper_prefix = self.prefix.to_ascii_uppercase();
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str().filter(|name| name.starts_with(&upper_prefix))?;
            Some((name.to_ascii_lowercase().parse().ok()?, value.into_string().ok()?))
        });
        let variables: Vec<(K, String)> = variables.collect();
        // An option that only repeats its variable overrides nothing.
        let is_overridden = |key| {
            let mut differing = explicit.iter().filter(|option| !variables.contains(option));
            differing.any(|(option, _)| (self.overrides)(*option, key))
        };
        let kept = variables.iter().filter(|(key, _)| !is_overridden(*key));
        Ok(kept.chain(&explicit).cloned().collect())
    }
}

/// Naming a plain-text endpoint, as for MinIO or Azurite, is consent to use it.
pub(super) fn is_plain_text(cloud: &str, endpoint: Option<String>) -> Result<bool> {
    let Some(endpoint) = endpoint else { return Ok(false) };
    match Url::parse(&endpoint).as_ref().map(Url::scheme) {
        Ok("http") => Ok(true),
        Ok("https") => Ok(false),
        _ => Err(Error::Invalid(format!(
            "the {cloud} endpoint must be an `http://` or `https://` URL"
        ))),
    }
}
