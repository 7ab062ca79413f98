//! What every source and sink needs around its storage: where files live, writes that survive a
//! power cut, the time, and when to try again.
//!
//! ```
//! use std::time::Duration;
//!
//! use lake_store::Backoff;
//!
//! let mut backoff = Backoff::default();
//! let patience = Some(Duration::from_secs(60));
//! assert!(backoff.after_failure(patience) < backoff.after_failure(patience));
//! assert_eq!(backoff.after_failure(Some(Duration::ZERO)), None);
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `locations` | `Location`, a folder on local disk or S3 |
//! | `azure`, `gcs` | Folders in those clouds |
//! | `aws-profiles` | S3 credentials from `~/.aws` |
//! | `parquet` | The reading of Parquet files, also those with Spark's older dates and times |

#[cfg(feature = "parquet")]
mod calendar;
mod clock;
#[cfg(feature = "locations")]
mod cloud;
#[cfg(feature = "locations")]
mod concurrency;
pub mod disk;
#[cfg(feature = "locations")]
mod error;
#[cfg(feature = "parquet")]
mod int96;
mod kind;
#[cfg(feature = "locations")]
mod location;
#[cfg(feature = "parquet")]
mod parquet_file;
#[cfg(feature = "locations")]
mod partition;
mod retry;
#[cfg(feature = "locations")]
mod synced_disk;

#[cfg(feature = "locations")]
pub use object_store;

#[cfg(feature = "parquet")]
pub use calendar::{LegacyCalendar, has_int96, proleptic_marker};
pub use clock::Clock;
#[cfg(feature = "locations")]
pub use concurrency::{STORAGE_CONCURRENCY, in_order};
#[cfg(feature = "locations")]
pub use error::{Error, Result, kind_of};
#[cfg(feature = "parquet")]
pub use int96::int96_in_micros;
pub use kind::ErrorKind;
#[cfg(feature = "locations")]
pub use location::Location;
#[cfg(feature = "parquet")]
pub use parquet_file::ParquetFile;
#[cfg(feature = "locations")]
pub use partition::partition_folder;
pub use retry::{Backoff, Contention, Patience, Retries, Transient};
