//! Which table features are honoured, and which a table needs.

use std::collections::BTreeSet;

use deltalake::kernel::{DataType, StructField};

use super::{Layout, Protocol, properties};
use crate::{Error, Result};

const READABLE: &[&str] = &[
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
];

/// Several of these are honoured only while unused: see [`feature_in_use`].
const WRITABLE: &[&str] = &[
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "columnMapping",
    "deletionVectors",
    "domainMetadata",
    "generatedColumns",
    "identityColumns",
    "inCommitTimestamp",
    "invariants",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
];

/// Under these, `_delta_log` may lag behind the table.
const CATALOG_COORDINATED: &[&str] =
    &["catalogManaged", "catalogOwned-preview", "coordinatedCommits-preview", "managedCommit"];

/// What each writer version before 7 implies.
const LEGACY_WRITER_FEATURES: &[(i32, &str)] = &[
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];

fn unsupported(feature: impl Into<String>, consequence: &'static str) -> Error {
    Error::UnsupportedFeature { feature: feature.into(), consequence }
}

impl Protocol {
    /// The protocol of a table with no feature, which every engine can write.
    pub(super) const PLAIN: Self = Self {
        min_reader_version: 1,
        min_writer_version: 2,
        reader_features: None,
        writer_features: None,
    };

    pub(crate) fn supports(&self, feature: &str) -> bool {
        self.all_writer_features().any(|supported| supported == feature)
    }

    fn all_writer_features(&self) -> impl Iterator<Item = &str> {
        let implied = LEGACY_WRITER_FEATURES
            .iter()
            .filter(|(since, _)| (*since..7).contains(&self.min_writer_version))
            .map(|(_, feature)| *feature)
            // It concerns readers too, so at reader version 1 the table does not have it.
            .filter(|&feature| feature != "columnMapping" || self.min_reader_version > 1);
        self.writer_features.iter().flatten().map(String::as_str).chain(implied)
    }

    pub(crate) fn check_readable(&self, has_catalog: bool) -> Result<()> {
        const CONSEQUENCE: &str = "which this reader does not support";
        if self.min_reader_version > 3 {
            return Err(unsupported(
                format!("reader version {}", self.min_reader_version),
                CONSEQUENCE,
            ));
        }
        if let Some(feature) =
            CATALOG_COORDINATED.iter().find(|feature| !has_catalog && self.supports(feature))
        {
            return Err(unsupported(
                *feature,
                "so its newest commits are in a catalog; only the change feed can read it, given those commits",
            ));
        }
        let is_known =
            |feature: &str| READABLE.contains(&feature) || CATALOG_COORDINATED.contains(&feature);
        match self.reader_features.iter().flatten().find(|feature| !is_known(feature)) {
            Some(feature) => Err(unsupported(feature, CONSEQUENCE)),
            None => Ok(()),
        }
    }

    pub(super) fn check_writable(&self, layout: &Layout) -> Result<()> {
        const CONSEQUENCE: &str = "which this writer cannot honour; merge into a table without it";
        if self.min_writer_version > 7 {
            return Err(unsupported(
                format!("writer version {}", self.min_writer_version),
                CONSEQUENCE,
            ));
        }
        let unknown = self.all_writer_features().find(|feature| !WRITABLE.contains(feature));
        match unknown.or_else(|| feature_in_use(layout)) {
            Some(feature) => Err(unsupported(feature, CONSEQUENCE)),
            None => Ok(()),
        }
    }

    /// This protocol, raised just enough for the properties and types of `layout`.
    pub(super) fn covering(&self, layout: &Layout) -> Self {
        let needs = [
            ("appendOnly", false, layout.is_enabled(properties::APPEND_ONLY)),
            ("changeDataFeed", false, layout.is_enabled(properties::CHANGE_FEED)),
            ("inCommitTimestamp", false, layout.is_enabled(properties::IN_COMMIT_TIMESTAMPS)),
            ("deletionVectors", true, layout.is_enabled(properties::DELETION_VECTORS)),
            (
                "timestampNtz",
                true,
                layout.delta_schema.fields().any(|field| has_ntz(field.data_type())),
            ),
        ];
        let mut raised = self.clone();
        for (feature, concerns_readers, _) in
            needs.iter().filter(|need| need.2 && !self.supports(need.0))
        {
            let mut writer_features: BTreeSet<_> =
                raised.all_writer_features().map(str::to_owned).collect();
            writer_features.insert((*feature).to_owned());
            raised.writer_features = Some(writer_features);
            raised.min_writer_version = 7;
            if *concerns_readers {
                let reader_features = raised.reader_features.get_or_insert_default();
                reader_features.insert((*feature).to_owned());
                reader_features
                    .extend((raised.min_reader_version == 2).then(|| "columnMapping".to_owned()));
                raised.min_reader_version = 3;
            }
        }
        raised
    }
}

/// A feature that cannot be honoured and that the table really uses, not merely lists.
fn feature_in_use(layout: &Layout) -> Option<&'static str> {
    let by_property = layout.metadata.configuration.iter().find_map(|(name, value)| {
        let value = value.to_ascii_lowercase();
        match name.as_str() {
            properties::MAPPING_MODE if value != "none" => Some("columnMapping"),
            "delta.enableRowTracking" if value == "true" => Some("rowTracking"),
            "delta.enableTypeWidening" if value == "true" => Some("typeWidening"),
            _ if name.starts_with("delta.enableIcebergCompat") && value == "true" => {
                Some("icebergCompat")
            }
            _ if name.starts_with("delta.constraints.") => Some("checkConstraints"),
            _ => None,
        }
    });
    by_property.or_else(|| layout.delta_schema.fields().find_map(feature_of_field))
}

fn feature_of_field(field: &StructField) -> Option<&'static str> {
    let own = field.metadata().keys().find_map(|name| match name.as_str() {
        "delta.invariants" => Some("invariants"),
        "delta.generationExpression" => Some("generatedColumns"),
        _ if name.starts_with("delta.identity.") => Some("identityColumns"),
        _ => None,
    });
    match field.data_type() {
        DataType::Struct(children) => own.or_else(|| children.fields().find_map(feature_of_field)),
        _ => own,
    }
}

fn has_ntz(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(children) => children.fields().any(|field| has_ntz(field.data_type())),
        DataType::Array(array) => has_ntz(array.element_type()),
        DataType::Map(map) => has_ntz(map.key_type()) || has_ntz(map.value_type()),
        other => *other == DataType::TIMESTAMP_NTZ,
    }
}
