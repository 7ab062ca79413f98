//! Text to tokens and to a syntax tree.

use change_stream::same_name;
use sqlparser::ast::{BinaryOperator, Expr};
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

/// A chain of operators makes a tree as deep as it is long, which is dropped recursively.
const MOST_TOKENS: usize = 4096;

/// The parser's own dialect for Spark knows no backslash, and gives `DIV` the lowest precedence.
#[derive(Debug)]
struct Spark;

impl Dialect for Spark {
    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        letter == '`'
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || letter == '_'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_bang_not_operator(&self) -> bool {
        true
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        parser.parse_keyword(Keyword::DIV).then(|| {
            let (left, right) = (left.clone().into(), parser.parse_subexpr(precedence)?.into());
            Ok(Expr::BinaryOp { left, op: BinaryOperator::MyIntegerDivide, right })
        })
    }
}

/// The tokens but for white space. Strings keep their escapes.
pub(super) fn tokens(text: &str) -> Result<Vec<Token>, String> {
    let tokens = Tokenizer::new(&Spark, text).with_unescape(false).tokenize();
    let mut tokens = tokens.map_err(|cause| cause.to_string())?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    for token in &mut tokens {
        if let Token::Word(word) = token {
            word.value = word.value.replace("``", "`");
        }
    }
    Ok(tokens)
}

pub(super) fn parse(text: &str) -> Result<Expr, String> {
    let tokens = tokens(text)?;
    if tokens.len() > MOST_TOKENS {
        return Err(format!("it has more than {MOST_TOKENS} words and signs"));
    }
    let mut parser = Parser::new(&Spark).with_tokens(tokens);
    let parsed = parser.parse_expr().map_err(|cause| cause.to_string())?;
    match parser.next_token().token {
        Token::EOF => Ok(parsed),
        other => Err(format!("`{other}` is not understood there")),
    }
}

/// The value of a string that stood between two `quote`s.
pub(super) fn unescaped(text: &str, quote: char) -> Result<String, String> {
    let (mut value, mut letters) = (String::new(), text.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => match letters.next() {
                Some('n') => value.push('\n'),
                Some('r') => value.push('\r'),
                Some('t') => value.push('\t'),
                Some(wildcard @ ('%' | '_')) => value.extend(['\\', wildcard]),
                Some(sign) if sign.is_ascii_punctuation() => value.push(sign),
                _ => return Err(format!("an escape in `{text}` is not supported")),
            },
            _ if letter == quote => {
                return Err(format!("versions of Spark differ on the doubled quote in `{text}`"));
            }
            _ => value.push(letter),
        }
    }
    Ok(value)
}

/// Whether `expression` may refer to a column or field called `name`. It need not be supported.
pub(crate) fn mentions(expression: &str, name: &str) -> bool {
    let Ok(tokens) = tokens(expression) else { return true };
    tokens.iter().enumerate().any(|(at, token)| {
        matches!(token, Token::Word(word) if same_name(&word.value, name))
            && tokens.get(at + 1) != Some(&Token::LParen)
    })
}
