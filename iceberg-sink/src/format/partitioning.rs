//! A partition spec, with the types of its values.

use iceberg::spec::{PartitionSpecRef, PrimitiveType, SchemaRef, TableMetadata, Transform, Type};

use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Partitioning {
    pub(crate) spec: PartitionSpecRef,
    /// The newest schema that has all the spec's columns.
    pub(crate) schema: SchemaRef,
    /// By partition field, the type of its column and that of its values.
    pub(crate) types: Vec<(PrimitiveType, PrimitiveType)>,
}

impl Partitioning {
    pub(crate) fn of(table: &TableMetadata, spec_id: i32) -> Result<Self> {
        let spec = table.partition_spec_by_id(spec_id);
        let spec =
            spec.ok_or_else(|| Error::data(format!("the table has no partition spec {spec_id}")))?;
        let has_sources = |schema: &&SchemaRef| {
            spec.fields().iter().all(|it| schema.field_by_id(it.source_id).is_some())
        };
        let schema = Some(table.current_schema())
            .filter(has_sources)
            .or_else(|| table.schemas_iter().filter(has_sources).max_by_key(|it| it.schema_id()))
            .unwrap_or(table.current_schema());
        let mut types = Vec::new();
        for field in spec.fields() {
            let source = schema
                .field_by_id(field.source_id)
                .and_then(|it| it.field_type.as_primitive_type());
            let source = source
                .cloned()
                .or((field.transform == Transform::Void).then_some(PrimitiveType::Int));
            let result = source
                .clone()
                .and_then(|it| field.transform.result_type(&Type::Primitive(it)).ok());
            match (source, result) {
                (Some(source), Some(Type::Primitive(result)))
                    if field.transform != Transform::Unknown =>
                {
                    types.push((source, result))
                }
                _ => {
                    return Err(Error::column(
                        &field.name,
                        "is a partition field with an unknown transform or type",
                    ));
                }
            }
        }
        Ok(Self { spec: spec.clone(), schema: schema.clone(), types })
    }

    pub(crate) fn value_types(&self) -> impl Iterator<Item = &PrimitiveType> {
        self.types.iter().map(|it| &it.1)
    }
}
