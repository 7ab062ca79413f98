//! Tests through the public API.

mod altering;
mod checkpoints;
mod faults;
mod feed;
mod following;
mod keys_and_types;
mod large_files;
mod late_and_partial;
mod long_runs;
mod merging;
mod offsets;
mod other_writers;
mod partitions;
mod pieces;
mod pipeline;
mod races;
mod random_streams;
mod retention;
mod row_rules;
mod shards;
mod small_budgets;
mod support;
mod table_definition;
mod table_features;
mod upkeep;
mod working_ahead;
