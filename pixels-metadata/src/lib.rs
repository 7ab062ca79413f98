//! Table schemas and primary keys from the Pixels metadata service
