//! What the example binaries share. It is not a stable API: build on the library crates.

#![allow(missing_docs)]

pub mod change_files;
pub mod interval;
pub mod job;
pub mod local_copy;
pub mod output;
pub mod patience;
pub mod pixels;
pub mod process;
pub mod settings;
pub mod text;
