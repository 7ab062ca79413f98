//! Where a table lives.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use lake_store::Location;
use lake_store::disk::Caching;
use object_store::ObjectStore;
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::{Error, Result};

/// The folder of a table, on local disk, in a cloud or in any [`ObjectStore`]. It is a [`Location`] with
/// this crate's errors, and converts to and from one.
///
/// Its `Display` and `Debug` forms never hold credentials.
#[derive(Clone)]
pub struct TableLocation(Location);

impl TableLocation {
    /// Reads a path or a URL. See [`Location::parse`].
    pub fn parse(location: &str) -> Result<Self> {
        Ok(Self(Location::parse(location)?))
    }

    /// The same with storage options. See [`Location::parse_with_options`].
    pub fn parse_with_options(
        location: &str,
        options: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>,
    ) -> Result<Self> {
        Ok(Self(Location::parse_with_options(location, options)?))
    }

    /// A folder on local disk. Every file is synced before a commit refers to it.
    pub fn local(folder: impl AsRef<std::path::Path>) -> Result<Self> {
        Ok(Self(Location::local(folder)?))
    }

    /// A folder in a store of your own. See [`Location::in_store`].
    pub fn in_store(store: Arc<dyn ObjectStore>, prefix: Path) -> Self {
        Self(Location::in_store(store, prefix))
    }

    /// The folder `name` inside this one. The name is one folder whatever it holds.
    pub fn child(&self, name: &str) -> Result<Self> {
        Ok(Self(self.0.child(name)?))
    }

    /// The store that holds the folder.
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        self.0.store()
    }

    /// The folder's path in [`store`](Self::store).
    pub fn prefix(&self) -> &Path {
        self.0.prefix()
    }

    /// The folder's absolute path, if it is on local disk.
    pub fn local_path(&self) -> Option<&std::path::Path> {
        self.0.local_path()
    }

    pub(crate) fn folder(&self) -> &Arc<dyn ObjectStore> {
        self.0.folder()
    }

    pub(crate) async fn put(&self, path: &Path, content: Vec<u8>) -> Result<()> {
        Ok(self.0.put(path, content.into()).await?)
    }

    pub(crate) async fn put_new(&self, files: Vec<(Path, Bytes)>, caching: Caching) -> Result<()> {
        Ok(self.0.put_new(files, caching).await?)
    }

    /// The path in [`store`](Self::store) of a file as the log spells it: a URI, usually relative.
    pub(crate) fn resolve(&self, uri: &str) -> Result<Path> {
        let decode = |path: &str| {
            let decoded =
                percent_decode_str(path).decode_utf8().map_err(|e| Error::damaged(uri, e))?;
            Path::parse(decoded).map_err(|e| Error::damaged(uri, e))
        };
        let is_custom_store = self.0.bucket().is_none() && self.local_path().is_none();
        match Url::parse(uri) {
            Ok(url) if url.cannot_be_a_base() => {}
            Ok(url) if is_custom_store || bucket_of(&url) == self.0.bucket() => {
                return decode(url.path());
            }
            Ok(_) => return Err(Error::damaged(uri, "it is not in the table's storage")),
            Err(_) if uri.starts_with('/') => return decode(uri),
            Err(_) => {}
        }
        Ok(self.prefix().parts().chain(decode(uri)?.parts()).collect())
    }
}

/// Azure's long form has the container where other URLs have a user.
fn bucket_of(url: &Url) -> Option<&str> {
    Some(url.username())
        .filter(|_| url.scheme().starts_with("abfs") && !url.username().is_empty())
        .or(url.host_str())
}

impl From<Location> for TableLocation {
    fn from(location: Location) -> Self {
        Self(location)
    }
}

impl From<TableLocation> for Location {
    fn from(location: TableLocation) -> Self {
        location.0
    }
}

impl AsRef<Location> for TableLocation {
    fn as_ref(&self) -> &Location {
        &self.0
    }
}

impl fmt::Display for TableLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for TableLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TableLocation({self})")
    }
}
