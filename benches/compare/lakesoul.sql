-- LakeSoul's Python package does not set up its catalog. This is only what its statements name
-- when they create, write and read one table: no further index or trigger slows a commit down.

CREATE TABLE namespace (namespace text PRIMARY KEY, properties json, comment text, domain text);
INSERT INTO namespace VALUES ('default', '{}', '', 'public');

CREATE TABLE table_name_id (table_id text PRIMARY KEY, table_name text, table_namespace text, domain text);
CREATE TABLE table_path_id (table_id text PRIMARY KEY, table_path text, table_namespace text, domain text);
CREATE TABLE table_info (
    table_id text PRIMARY KEY, table_name text, table_path text, table_namespace text, domain text,
    table_schema text, table_schema_arrow_ipc bytea, table_schema_arrow_ipc_json_hash text,
    properties json, partitions text
);

CREATE TYPE data_file_op AS (path text, file_op text, size bigint, file_exist_cols text);
CREATE TABLE data_commit_info (
    commit_id uuid PRIMARY KEY, table_id text, partition_desc text, domain text,
    file_ops data_file_op[], commit_op text, timestamp bigint, committed boolean
);
CREATE TABLE partition_info (
    table_id text, partition_desc text, version integer, domain text,
    commit_op text, snapshot uuid[], expression text,
    timestamp bigint DEFAULT extract(epoch FROM now()) * 1000,
    PRIMARY KEY (table_id, partition_desc, version)
);
