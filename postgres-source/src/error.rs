//! What goes wrong, sorted by what to do about it.

use std::fmt::Display;

use change_stream::{Error, ErrorKind};

pub(crate) const LACKS_RIGHT: &str = "42501";

/// An error that Postgres sent. [`Error::find_cause`] finds it.
#[derive(Debug, Clone, Default, thiserror::Error)]
#[error("Postgres says: {message}")]
#[non_exhaustive]
pub struct ServerError {
    /// Its SQLSTATE.
    pub code: String,
    /// Its message, with any detail and hint.
    pub message: String,
}

impl ServerError {
    pub(crate) fn parse(body: &[u8]) -> Self {
        let mut error = Self::default();
        for (tag, text) in body.split(|&byte| byte == 0).filter_map(<[u8]>::split_first) {
            let text = String::from_utf8_lossy(text);
            match tag {
                b'C' => error.code = text.into_owned(),
                b'M' => error.message.push_str(&text),
                b'D' | b'H' => error.message.push_str(&format!(" ({text})")),
                _ => {}
            }
        }
        error
    }
}

impl From<ServerError> for Error {
    fn from(error: ServerError) -> Self {
        // Lost connections, deadlocks, exhausted resources, shutdowns, and objects in use.
        let may_pass = ["08", "40", "53", "57", "55006", "55P03"];
        match may_pass.iter().any(|start| error.code.starts_with(start)) {
            true => Self::new(ErrorKind::Unavailable, error),
            false => Self::new(ErrorKind::Invalid, error),
        }
    }
}

pub(crate) fn has_code(error: &Error, code: &str) -> bool {
    error.find_cause::<ServerError>().is_some_and(|it| it.code == code)
}

pub(crate) fn invalid(problem: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, problem.to_string())
}

pub(crate) fn unavailable(problem: impl Display) -> Error {
    Error::new(ErrorKind::Unavailable, problem.to_string())
}

pub(crate) fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("the server sent a malformed {what}"))
}
