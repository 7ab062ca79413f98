//! Columns and types as Spark SQL spells them.

use std::collections::{HashMap, VecDeque};

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use sqlparser::tokenizer::Token;

use super::syntax::tokens;
use crate::schema::{DECLARED_TYPE, MAX_DEPTH, instant_type};
use crate::{Error, Result};

/// Where a column goes among its siblings.
#[derive(Debug, Clone, Default)]
pub(crate) enum Place {
    First,
    After(String),
    #[default]
    Last,
}

#[derive(Debug, Clone)]
pub(crate) struct NewColumn {
    /// The path of the struct that gets it. Empty for the table itself.
    pub(crate) parent: String,
    pub(crate) field: Field,
    pub(crate) place: Place,
}

/// Reads columns such as `id bigint not null, tags array<string>, home struct<city: string>`.
///
/// Types are Spark's. A name with spaces or signs stands in backticks.
pub fn parse_schema(text: &str) -> Result<Schema> {
    read_whole(text, |reader| reader.fields(0).map(Schema::new))
}

/// Reads a type of Spark's, such as `decimal(12,2)`.
pub fn parse_type(text: &str) -> Result<DataType> {
    read_whole(text, |reader| reader.data_type(0))
}

/// Reads `home.zip string after city`.
pub(crate) fn parse_new_column(text: &str) -> Result<NewColumn> {
    read_whole(text, |reader| {
        let mut parents = Vec::new();
        while reader.0.get(1) == Some(&Token::Period) {
            parents.push(format!("`{}`", reader.name()?));
            reader.expect(Token::Period)?;
        }
        let field = reader.field(0)?;
        let place = match () {
            () if reader.takes_word("first") => Place::First,
            () if reader.takes_word("after") => Place::After(reader.name()?),
            () => Place::Last,
        };
        Ok(NewColumn { parent: parents.join("."), field, place })
    })
}

fn read_whole<T>(text: &str, read: impl FnOnce(&mut Reader) -> Result<T, String>) -> Result<T> {
    let read_all = || {
        let split = |token| match token {
            Token::ShiftRight => vec![Token::Gt, Token::Gt],
            other => vec![other],
        };
        let mut reader = Reader(tokens(text)?.into_iter().flat_map(split).collect());
        let value = read(&mut reader)?;
        if reader.0.is_empty() { Ok(value) } else { Err(reader.expected("the end")) }
    };
    read_all().map_err(|cause| Error::InvalidOption(format!("cannot read `{text:.200}`: {cause}")))
}

struct Reader(VecDeque<Token>);

impl Reader {
    fn fields(&mut self, depth: usize) -> Result<Vec<Field>, String> {
        let mut fields = vec![self.field(depth)?];
        while self.takes(Token::Comma) {
            fields.push(self.field(depth)?);
        }
        Ok(fields)
    }

    fn field(&mut self, depth: usize) -> Result<Field, String> {
        let name = self.name()?;
        self.takes(Token::Colon);
        let declared: String = self.0.iter().take(4).map(Token::to_string).collect();
        let declared = declared.to_lowercase();
        let data_type = self.data_type(depth)?;
        let is_required = self.takes_word("not");
        if !self.takes_word("null") && is_required {
            return Err(self.expected("`null`"));
        }
        let field = Field::new(name, data_type, !is_required);
        let has_length = declared.starts_with("varchar(") || declared.starts_with("char(");
        Ok(match has_length && depth == 0 {
            true => field.with_metadata(HashMap::from([(DECLARED_TYPE.to_owned(), declared)])),
            false => field,
        })
    }

    fn data_type(&mut self, depth: usize) -> Result<DataType, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
        }
        let name = self.word("a type")?.to_lowercase();
        Ok(match name.as_str() {
            "boolean" | "bool" => DataType::Boolean,
            "tinyint" | "byte" => DataType::Int8,
            "smallint" | "short" => DataType::Int16,
            "int" | "integer" => DataType::Int32,
            "bigint" | "long" => DataType::Int64,
            "float" | "real" => DataType::Float32,
            "double" => {
                self.takes_word("precision");
                DataType::Float64
            }
            "decimal" | "dec" | "numeric" => match self.numbers()?[..] {
                [] => DataType::Decimal128(10, 0),
                [digits @ 1..=38] => DataType::Decimal128(digits as u8, 0),
                [digits @ 1..=38, scale] if scale <= digits => {
                    DataType::Decimal128(digits as u8, scale as i8)
                }
                _ => return Err("a decimal has 1 to 38 digits, and no more as its scale".into()),
            },
            "string" | "text" => DataType::Utf8View,
            "varchar" | "char" if self.numbers()?.len() <= 1 => DataType::Utf8View,
            "binary" => DataType::BinaryView,
            "date" => DataType::Date32,
            "timestamp" | "timestamp_ltz" => instant_type(),
            "timestamp_ntz" => DataType::Timestamp(TimeUnit::Microsecond, None),
            "array" | "map" | "struct" => {
                self.expect(Token::Lt)?;
                let nested = self.nested_type(&name, depth + 1)?;
                self.expect(Token::Gt)?;
                nested
            }
            _ => return Err(format!("`{name}` is not a type that a Delta table can have here")),
        })
    }

    fn nested_type(&mut self, kind: &str, depth: usize) -> Result<DataType, String> {
        Ok(match kind {
            "struct" => DataType::Struct(self.fields(depth)?.into()),
            "array" => DataType::List(Field::new("element", self.data_type(depth)?, true).into()),
            _ => {
                let key = Field::new("key", self.data_type(depth)?, false);
                self.expect(Token::Comma)?;
                let value = Field::new("value", self.data_type(depth)?, true);
                DataType::Map(Field::new_struct("key_value", vec![key, value], false).into(), false)
            }
        })
    }

    /// Those in parentheses, if any follow.
    fn numbers(&mut self) -> Result<Vec<u32>, String> {
        let mut numbers = Vec::new();
        while self.takes(if numbers.is_empty() { Token::LParen } else { Token::Comma }) {
            let number = self.0.front().and_then(|token| token.to_string().parse().ok());
            numbers.push(number.ok_or_else(|| self.expected("a number"))?);
            self.0.pop_front();
        }
        if !numbers.is_empty() {
            self.expect(Token::RParen)?;
        }
        Ok(numbers)
    }

    fn name(&mut self) -> Result<String, String> {
        self.word("a name")
    }

    fn word(&mut self, what: &str) -> Result<String, String> {
        match self.0.pop_front_if(|token| matches!(token, Token::Word(_))) {
            Some(Token::Word(word)) => Ok(word.value),
            _ => Err(self.expected(what)),
        }
    }

    fn takes(&mut self, wanted: Token) -> bool {
        self.0.pop_front_if(|token| *token == wanted).is_some()
    }

    fn takes_word(&mut self, wanted: &str) -> bool {
        self.0.pop_front_if(|token| token.to_string().eq_ignore_ascii_case(wanted)).is_some()
    }

    fn expect(&mut self, wanted: Token) -> Result<(), String> {
        let what = format!("`{wanted}`");
        if self.takes(wanted) { Ok(()) } else { Err(self.expected(&what)) }
    }

    fn expected(&self, what: &str) -> String {
        match self.0.front() {
            Some(found) => format!("expected {what}, not `{found}`"),
            None => format!("expected {what} at the end"),
        }
    }
}
