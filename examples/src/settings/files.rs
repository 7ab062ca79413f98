//! The properties files of pixels-spark and of Pixels.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::process::UsageError;
use anyhow::Result;
use encoding_rs::UTF_8;
use java_properties::PropertiesIter;

#[derive(Debug)]
pub(super) struct PropertiesFile {
    pub(super) path: PathBuf,
    pub(super) values: HashMap<String, String>,
    /// Whether it is the file of Pixels itself, and not of pixels-spark.
    pub(super) is_of_pixels: bool,
}

impl PropertiesFile {
    /// The files that the environment names, in the order of their precedence.
    pub(super) fn load_all() -> Result<Vec<Self>, UsageError> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let named = |name| Some((PathBuf::from(variable(name)?), name));
        let in_home = |file| {
            let (home, name) = named("PIXELS_HOME")?;
            Some((home.join("etc").join(file), name)).filter(|(path, _)| path.exists())
        };
        let files = [
            named("PIXELS_SPARK_CONFIG"),
            in_home("pixels-spark.properties"),
            named("PIXELS_CONFIG").or_else(|| in_home("pixels.properties")),
        ];
        let load = |(path, variable): (PathBuf, &str), is_of_pixels| match read(&path) {
            Ok(values) => Ok(Self { path, values, is_of_pixels }),
            Err(cause) => Err(UsageError(format!(
                "cannot read {} (from {variable}): {cause}",
                path.display()
            ))),
        };
        files
            .into_iter()
            .zip([false, false, true])
            .filter_map(|(file, is_of_pixels)| Some(load(file?, is_of_pixels)))
            .collect()
    }
}

fn read(path: &Path) -> Result<HashMap<String, String>> {
    let bytes = fs::read(path)?;
    let (text, ..) = UTF_8.decode(&bytes);
    let mut values = HashMap::new();
    PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8).read_into(|key, value| {
        values.insert(key, value);
    })?;
    Ok(values)
}
