//! The tests of change-stream, through its public API.

mod pacing;
mod pipeline;
