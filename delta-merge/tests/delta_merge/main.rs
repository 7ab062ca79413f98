//! Tests through the public API.

mod checkpoints;
mod faults;
mod feed;
mod keys_and_types;
mod large_files;
mod late_and_partial;
mod long_runs;
mod merging;
mod offsets;
mod other_writers;
mod partitions;
mod pipeline;
mod races;
mod random_streams;
mod retention;
mod shards;
mod small_budgets;
mod support;
mod table_definition;
mod upkeep;
mod working_ahead;
