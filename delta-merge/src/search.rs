//! Finds the tables of a lake.

use crate::log::LOG_FOLDER;
use crate::{Result, TableLocation};

/// As deep as `<schema>/<table>`.
const MAX_DEPTH: usize = 2;

/// The table at `root`, or else those up to two folders below it, in the order of their paths. Each
/// comes with the folders that lead to it.
pub async fn find_tables(root: TableLocation) -> Result<Vec<(Vec<String>, TableLocation)>> {
    let (mut tables, mut unsearched) = (Vec::new(), vec![(Vec::new(), root)]);
    while let Some((path, location)) = unsearched.pop() {
        let folders = location.folder().list_with_delimiter(None).await?.common_prefixes;
        let names = Vec::from_iter(folders.iter().filter_map(|it| it.filename()));
        if names.contains(&LOG_FOLDER) {
            tables.push((path, location));
        } else if path.len() < MAX_DEPTH {
            for name in names {
                unsearched.push(([&path[..], &[name.to_owned()]].concat(), location.child(name)?));
            }
        }
    }
    tables.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(tables)
}
