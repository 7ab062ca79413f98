//! Values in the forms that the real Pixels sink gives them.

use std::{collections::HashMap, io::Write};

use arrow::{
    array::Array,
    datatypes::DataType,
    util::display::{ArrayFormatter, FormatOptions},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use change_stream::MICROS_PER_DAY;
use pixels_metadata::write_wire_value;

use crate::{ColumnForm, Error, Result};

/// How a simulator encodes what is published.
#[derive(Clone, Debug, Default)]
pub(super) struct Encoding {
    pub(super) is_real_sink: bool,
    /// By the names of the table and the column, in lower case.
    pub(super) forms: HashMap<(String, String), ColumnForm>,
}

impl Encoding {
    pub(super) fn form_of(&self, table: &str, column: &str) -> Option<ColumnForm> {
        self.forms.get(&(table.to_lowercase(), column.to_lowercase())).copied()
    }

    /// Appends one value, and nothing for NULL.
    pub(super) fn write(
        &self,
        column: &dyn Array,
        row: usize,
        form: Option<ColumnForm>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let start = out.len();
        write_wire_value(column, row, out)?;
        if out.len() == start || (form.is_none() && !self.is_real_sink) {
            return Ok(());
        }
        let own = out.split_off(start);
        let text = || {
            let options = FormatOptions::new();
            ArrayFormatter::try_new(column, &options)?.value(row).try_to_string()
        };
        let number = || text()?.parse::<f64>().map_err(Error::internal);
        let count = own.iter().fold(i64::from(own[0].cast_signed()) >> 7, |count, &byte| {
            count << 8 | i64::from(byte)
        });
        let micros = if own.len() == 4 { count.wrapping_mul(1000) } else { count };
        let written = match (form, column.data_type()) {
            (Some(ColumnForm::Text), _) => out.write_all(text()?.as_bytes()),
            (Some(ColumnForm::Base64), _) => out.write_all(BASE64_STANDARD.encode(&own).as_bytes()),
            (Some(ColumnForm::Double), _) => out.write_all(&number()?.to_be_bytes()),
            (Some(ColumnForm::Float), _) | (None, DataType::Decimal128(..)) => {
                out.write_all(&(number()? as f32).to_be_bytes())
            }
            (Some(ColumnForm::Millis), DataType::Timestamp(..)) => {
                out.write_all(&micros.div_euclid(1000).to_be_bytes())
            }
            (Some(ColumnForm::Days), DataType::Timestamp(..)) => {
                out.write_all(&micros.div_euclid(MICROS_PER_DAY).to_be_bytes())
            }
            (Some(ColumnForm::Micros), _) => out.write_all(&micros.to_be_bytes()),
            (Some(ColumnForm::Nanos), _) => {
                out.write_all(&micros.saturating_mul(1000).to_be_bytes())
            }
            (None, DataType::Boolean | DataType::Int8 | DataType::Int16) => {
                out.write_all(&(count as i32).to_be_bytes())
            }
            _ => out.write_all(&own),
        };
        written.map_err(Error::internal)
    }
}
