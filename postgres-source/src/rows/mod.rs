//! From the text that Postgres sends to Arrow.

mod array;
mod decoder;
mod kind;
mod shape;

pub(crate) use array::items_of;
pub(crate) use decoder::Decoder;
pub(crate) use kind::{Kind, SqlType};
pub(crate) use shape::{Column, Shape, recorded_columns};
