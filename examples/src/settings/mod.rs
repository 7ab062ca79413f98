//! Settings that come from a flag, a properties file or a default, and know which.

mod files;
pub mod known;
mod values;

use std::collections::BTreeMap;

use crate::process::UsageError;
use crate::say;
use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches};
use delta_merge::TableLocation;

use files::PropertiesFile;
pub use values::{
    SinkMode, Tables, TriggerMode, choice, column_form, names, pair, parse_buckets, parse_port,
    split_unquoted,
};

/// How a setting is spelt. One with no flag is a property only.
#[derive(Debug, Clone, Copy)]
pub struct Spelling {
    flag: Option<(&'static str, &'static str)>,
    /// Tried in order.
    properties: &'static [&'static str],
    default: Option<&'static str>,
    help: &'static str,
    is_repeatable: bool,
}

/// A setting whose value is a `T`. On failure, `parse` says what was expected.
#[derive(Debug)]
pub struct Setting<T> {
    spelling: Spelling,
    parse: fn(&str) -> Result<T, String>,
}

/// Settings that `--help` shows under one heading.
#[derive(Debug)]
pub struct Group(&'static str, &'static [Spelling]);

/// The flags of the settings in `groups`.
pub fn flags(groups: &[&Group]) -> Vec<Arg> {
    let of_group = |&&Group(heading, spellings): &&Group| {
        spellings.iter().filter_map(move |spelling| {
            let (flag, value_name) = spelling.flag?;
            let default = spelling.default.map(|default| format!(" [default: {default}]"));
            let arg = Arg::new(flag)
                .long(flag)
                .value_name(value_name)
                .help(format!("{}{}", spelling.help, default.unwrap_or_default()))
                .help_heading(heading)
                .allow_negative_numbers(true);
            Some(if spelling.is_repeatable { arg.action(ArgAction::Append) } else { arg })
        })
    };
    groups.iter().flat_map(of_group).collect()
}

/// The same, for settings that a command accepts and its help leaves out.
pub fn hidden_flags(groups: &[&Group]) -> Vec<Arg> {
    flags(groups).into_iter().map(|flag| flag.hide(true)).collect()
}

#[derive(Debug, Default)]
pub struct Settings {
    flags: ArgMatches,
    /// The first that has a value wins.
    files: Vec<PropertiesFile>,
}

/// A value as it was written, and where.
struct Found<'a> {
    text: &'a str,
    /// `None` for the default.
    origin: Option<String>,
}

impl Settings {
    pub fn load(flags: ArgMatches) -> Result<Self> {
        let files = PropertiesFile::load_all()?;
        for file in &files {
            for property in file
                .values
                .keys()
                .filter(|it| it.starts_with("pixels.spark.") && !known::is_property(it))
            {
                tracing::warn!(property, file = %file.path.display(), "this property has no effect; is it mistyped?");
            }
        }
        Ok(Self { flags, files })
    }

    /// The command line as it was parsed.
    pub fn flags(&self) -> &ArgMatches {
        &self.flags
    }

    pub fn get<T>(&self, setting: &Setting<T>) -> Result<Option<T>, UsageError> {
        self.find(&setting.spelling).map(|found| found.parse(setting)).transpose()
    }

    pub fn require<T>(&self, setting: &Setting<T>) -> Result<T, UsageError> {
        let name = setting.spelling.name();
        self.get(setting)?.ok_or_else(|| UsageError(format!("{name} is required")))
    }

    /// The value unless it is only the default.
    pub fn explicit<T>(&self, setting: &Setting<T>) -> Result<Option<T>, UsageError> {
        let found = self.find(&setting.spelling).filter(|found| found.origin.is_some());
        found.map(|found| found.parse(setting)).transpose()
    }

    /// The value in Pixels' own file, whatever overrides it.
    pub fn of_pixels<T>(&self, setting: &Setting<T>) -> Result<Option<T>, UsageError> {
        let mut found = self.file_values(&setting.spelling, |file| file.is_of_pixels);
        found.find(|found| !found.text.is_empty()).map(|found| found.parse(setting)).transpose()
    }

    pub fn is_flag<T>(&self, setting: &Setting<T>) -> bool {
        self.flag_values(&setting.spelling).any(|found| !found.text.trim().is_empty())
    }

    /// Every value of a repeatable flag.
    pub fn all<T>(&self, setting: &Setting<T>) -> Result<Vec<T>, UsageError> {
        self.flag_values(&setting.spelling).map(|found| found.parse(setting)).collect()
    }

    /// Where a setting came from, for an error that it may have caused.
    pub fn origin<T>(&self, setting: &Setting<T>) -> String {
        let origin = self.find(&setting.spelling).and_then(|found| found.origin);
        origin.unwrap_or_else(|| format!("the default of {}", setting.spelling.name()))
    }

    /// A path or URL, with the storage options.
    pub fn location(&self, text: &str) -> Result<TableLocation, UsageError> {
        let options: BTreeMap<_, _> = self.all(&known::STORAGE_OPTION)?.into_iter().collect();
        TableLocation::parse_with_options(text, options).map_err(|e| UsageError(e.to_string()))
    }

    /// The location that `setting` names.
    pub fn location_of(
        &self,
        setting: &Setting<String>,
    ) -> Result<Option<TableLocation>, UsageError> {
        let name_origin = |error| UsageError(format!("{}: {error}", self.origin(setting)));
        self.get(setting)?.map(|text| self.location(&text).map_err(name_origin)).transpose()
    }

    /// Prints each value and its source.
    pub fn print(&self, groups: &[&Group]) -> Result<()> {
        for spelling in groups.iter().flat_map(|group| group.1) {
            let name = spelling.name();
            let name = name.trim_start_matches("--");
            let found: Vec<_> = if spelling.is_repeatable {
                self.flag_values(spelling).collect()
            } else {
                self.find(spelling).into_iter().collect()
            };
            if found.is_empty() {
                say!("{name}= (not set)");
            }
            for Found { text, origin } in found {
                let origin = origin.as_deref().unwrap_or("default");
                match text.split_once('=') {
                    Some((key, _)) if spelling.flag == known::STORAGE_OPTION.spelling.flag => {
                        say!("{name}={key}=*** ({origin})");
                    }
                    _ => say!("{name}={text} ({origin})"),
                }
            }
        }
        Ok(())
    }

    fn find(&self, spelling: &Spelling) -> Option<Found<'_>> {
        let in_files = self.file_values(spelling, |_| true);
        let default = spelling.default.map(|text| Found { text, origin: None });
        let mut candidates = self.flag_values(spelling).chain(in_files).chain(default);
        candidates.find(|found| !found.text.trim().is_empty())
    }

    fn file_values(
        &self,
        spelling: &Spelling,
        is_wanted: fn(&&PropertiesFile) -> bool,
    ) -> impl Iterator<Item = Found<'_>> + use<'_> {
        spelling.properties.iter().flat_map(move |&key| {
            self.files.iter().filter(is_wanted).filter_map(move |file| {
                let origin = Some(format!("`{key}` in {}", file.path.display()));
                Some(Found { text: file.values.get(key)?.trim(), origin })
            })
        })
    }

    fn flag_values(&self, spelling: &Spelling) -> impl Iterator<Item = Found<'_>> + use<'_> {
        spelling.flag.into_iter().flat_map(|(flag, _)| {
            // A command that lacks the flag may still have the property.
            let values = self.flags.try_get_many::<String>(flag).ok().flatten();
            let origin = Some(format!("--{flag}"));
            values.into_iter().flatten().map(move |text| Found { text, origin: origin.clone() })
        })
    }
}

impl Spelling {
    fn name(&self) -> String {
        self.flag.map_or_else(|| self.properties.concat(), |(flag, _)| format!("--{flag}"))
    }
}

impl Found<'_> {
    fn parse<T>(&self, setting: &Setting<T>) -> Result<T, UsageError> {
        (setting.parse)(self.text).map_err(|expected| {
            let origin = self.origin.as_deref().unwrap_or("the default");
            // A mistyped pair may hold a secret, and so may a URL.
            let is_pair = setting.spelling.is_repeatable
                && setting.spelling.flag != known::COLUMN_FORM.spelling.flag;
            let value = if is_pair || self.text.contains('@') {
                String::new()
            } else {
                format!(" `{}`", self.text)
            };
            UsageError(format!("invalid value{value} for {origin}; give {expected}"))
        })
    }
}
