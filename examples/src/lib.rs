//! What the example binaries share. It is not a stable API: build on the library crates.

#![allow(missing_docs)]

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
pub mod csv_flags;
pub mod interval;
pub mod job;
mod logs;
pub mod output;
pub mod pixels;
pub mod process;
pub mod settings;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}
