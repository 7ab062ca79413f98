//! A folder that Parquet, CSV or JSON Lines files arrive in.

mod checkpoint;
mod source;
mod watch;

pub use source::FolderSource;
pub use watch::is_passed_over;
