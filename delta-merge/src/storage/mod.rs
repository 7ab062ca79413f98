//! Where tables live.

mod location;
mod synced_disk;

pub use location::TableLocation;
