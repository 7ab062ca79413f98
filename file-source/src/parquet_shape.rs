//! How deep and wide a Parquet file's schema is.
//!
//! Parquet's own parser builds the schema by recursion, and so overflows the stack before it could
//! be asked. The footer lists the schema flat, in Thrift's compact encoding, which this walks.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use change_stream::BoxError;

use crate::{MAX_COLUMNS, MAX_NESTING};

const SCHEMA_FIELD: i64 = 2;
const CHILD_COUNT_FIELD: i64 = 5;
/// A logical type holds a unit, which holds an empty struct.
const MAX_THRIFT_DEPTH: usize = 8;

/// Refuses a schema past the limits. Whatever else is wrong with the file is left to the parser.
pub(super) fn check(file: &File) -> Result<(), BoxError> {
    let Ok(child_counts) = read_child_counts(BufReader::new(file)) else { return Ok(()) };
    let (mut open_groups, mut leaf_count) = (Vec::<i64>::new(), 0);
    for child_count in child_counts {
        while open_groups.pop_if(|left| *left == 0).is_some() {}
        open_groups.last_mut().into_iter().for_each(|left| *left -= 1);
        match child_count {
            1.. => open_groups.push(child_count),
            _ => leaf_count += 1,
        }
        // Parquet takes two levels for a list or a map, and one for the whole.
        if open_groups.len() > 2 * MAX_NESTING + 1 {
            return Err(format!("it is nested more than {MAX_NESTING} levels deep").into());
        }
        if leaf_count > MAX_COLUMNS {
            return Err(format!("it has more than {MAX_COLUMNS} columns").into());
        }
    }
    Ok(())
}

/// For each element of the schema, depth first, how many children it has.
fn read_child_counts(mut file: BufReader<&File>) -> Result<Vec<i64>, BoxError> {
    let mut length = [0; 4];
    file.seek(SeekFrom::End(-8))?;
    file.read_exact(&mut length)?;
    file.seek(SeekFrom::End(-8 - i64::from(u32::from_le_bytes(length))))?;
    let (mut footer, mut id) = (Thrift(file), 0);
    while let Some(kind) = footer.next_field(&mut id)? {
        if id == SCHEMA_FIELD {
            let (count, _) = footer.list_header()?;
            return (0..count).map(|_| footer.number_in_struct(CHILD_COUNT_FIELD, 0)).collect();
        }
        footer.value(kind, 0)?;
    }
    Ok(Vec::new())
}

struct Thrift<'a>(BufReader<&'a File>);

impl Thrift<'_> {
    fn byte(&mut self) -> Result<u8, BoxError> {
        let mut byte = [0];
        self.0.read_exact(&mut byte)?;
        Ok(byte[0])
    }

    fn unsigned(&mut self) -> Result<u64, BoxError> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Ok(value)
    }

    fn signed(&mut self) -> Result<i64, BoxError> {
        self.unsigned().map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    /// Moves `id` on to the struct's next field, and returns its kind.
    fn next_field(&mut self, id: &mut i64) -> Result<Option<u8>, BoxError> {
        let header = self.byte()?;
        *id = match header >> 4 {
            0 if header == 0 => return Ok(None),
            0 => self.signed()?,
            step => id.saturating_add(step.into()),
        };
        Ok(Some(header & 0xf))
    }

    /// The number of items, and their kind.
    fn list_header(&mut self) -> Result<(u64, u8), BoxError> {
        let header = self.byte()?;
        let count = if header >> 4 == 0xf { self.unsigned()? } else { (header >> 4).into() };
        Ok((count, header & 0xf))
    }

    /// Reads a struct, and returns the number in its field `wanted`, or 0.
    fn number_in_struct(&mut self, wanted: i64, depth: usize) -> Result<i64, BoxError> {
        let (mut id, mut found) = (0, 0);
        while let Some(kind) = self.next_field(&mut id)? {
            let value = self.value(kind, depth)?;
            found = if id == wanted { value } else { found };
        }
        Ok(found)
    }

    /// Reads a value of a kind that precedes the schema's end, and returns it if it is a number.
    fn value(&mut self, kind: u8, depth: usize) -> Result<i64, BoxError> {
        match kind {
            1 | 2 => Ok(0),
            3 => self.byte().map(i64::from),
            4..=6 => self.signed(),
            8 => {
                let length = self.unsigned()?.try_into()?;
                Ok(self.0.seek_relative(length).map(|()| 0)?)
            }
            12 if depth < MAX_THRIFT_DEPTH => self.number_in_struct(0, depth + 1),
            _ => Err("an unexpected field".into()),
        }
    }
}
