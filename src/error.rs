//! Error replies.

use std::fmt::{self, Display};

use crate::patterns::state::Invalid;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// The text of an error reply, starting with its code.
#[derive(Debug)]
pub struct Error(Box<str>);

impl Error {
    /// Users' bytes belong in `text` only through [`Quoted`].
    #[cold]
    pub fn new(text: impl Display) -> Self {
        Self(text.to_string().into())
    }

    #[cold]
    pub fn invalid(name: &str, given: &[u8], expected: impl Display) -> Self {
        Self::new(format_args!("ERR invalid {name} {}: expected {expected}", Quoted(given)))
    }

    pub fn wrong_type() -> Self {
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value")
    }

    pub fn key_removed() -> Self {
        Self::new("TRYAGAIN the key was removed or moved while this client waited on it")
    }

    /// The reply after a panic.
    pub fn internal() -> Self {
        Self::new("ERR internal error in the pattern module: see the server log")
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn code(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::new(format_args!("ERR invalid payload: {invalid}"))
    }
}

/// Shows users' bytes as a short run of printable ASCII.
pub struct Quoted<'a>(pub &'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.0.split_at(self.0.len().min(64));
        write!(out, "'{}{}'", shown.escape_ascii(), if rest.is_empty() { "" } else { "..." })
    }
}
