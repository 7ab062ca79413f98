//! Which table features are honoured, and which a table needs.

use std::collections::BTreeSet;

use deltalake::kernel::DataType;

use super::{Layout, Protocol, properties};
use crate::schema::{FIELD_ID, Mapping, PHYSICAL_NAME};
use crate::{Error, Result};

const READABLE: &[&str] = &[
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

/// The variant features are listed only because a table with a variant column is refused elsewhere.
const WRITABLE: &[&str] = &[
    "allowColumnDefaults",
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "clustering",
    "columnMapping",
    "deletionVectors",
    "domainMetadata",
    "generatedColumns",
    "identityColumns",
    "inCommitTimestamp",
    "invariants",
    "materializePartitionColumns",
    "rowTracking",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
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
        if let Some(feature) =
            unknown.or_else(|| has_iceberg_compat(layout).then_some("icebergCompat"))
        {
            return Err(unsupported(feature, CONSEQUENCE));
        }
        match half_set_up(layout) {
            Some(feature) => Err(unsupported(feature, "but lacks the column names that it needs")),
            None => Ok(()),
        }
    }

    /// The features that readers need for this protocol and not for `earlier`.
    pub(crate) fn new_reader_features(&self, earlier: &Self) -> Vec<String> {
        self.reader_features.iter().flatten().filter(|it| !earlier.supports(it)).cloned().collect()
    }

    /// This protocol, raised just enough for the properties and types of `layout`.
    pub(super) fn covering(&self, layout: &Layout) -> Self {
        let needs = [
            ("columnMapping", true, layout.mapping != Mapping::None),
            ("domainMetadata", false, layout.is_enabled(properties::ROW_TRACKING)),
            ("rowTracking", false, layout.is_enabled(properties::ROW_TRACKING)),
            (
                "typeWidening",
                true,
                layout.is_enabled(properties::TYPE_WIDENING)
                    && !self.supports("typeWidening-preview"),
            ),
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

fn has_iceberg_compat(layout: &Layout) -> bool {
    let mut names = layout.metadata.configuration.keys();
    names.any(|name| name.starts_with("delta.enableIcebergCompat") && layout.is_enabled(name))
}

/// A feature that is switched on without the names that its columns have in data files.
fn half_set_up(layout: &Layout) -> Option<&'static str> {
    let is_mapped = |field: &crate::schema::Column| {
        [FIELD_ID, PHYSICAL_NAME].iter().all(|&key| field.metadata.contains_key(key))
    };
    if layout.mapping != Mapping::None && !layout.columns.fields().into_iter().all(is_mapped) {
        return Some("columnMapping");
    }
    (layout.is_enabled(properties::ROW_TRACKING) && !layout.keeps_row_ids())
        .then_some("rowTracking")
}

fn has_ntz(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(children) => children.fields().any(|field| has_ntz(field.data_type())),
        DataType::Array(array) => has_ntz(array.element_type()),
        DataType::Map(map) => has_ntz(map.key_type()) || has_ntz(map.value_type()),
        other => *other == DataType::TIMESTAMP_NTZ,
    }
}
