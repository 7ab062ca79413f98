//! Where tables live.

mod location;
mod s3;
mod synced_disk;

pub use location::TableLocation;
