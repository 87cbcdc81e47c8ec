//! A reply in either protocol, with accessors that panic on any other shape.

use std::fmt::{self, Display};
use std::io::{self, BufRead};
use std::ops::Index;

use redis::Value;

/// Compares equal to its text, as in `"[hit, v, nil]"`.
#[derive(Clone, PartialEq)]
pub enum Reply {
    Nil,
    Int(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Status(String),
    Error(String),
    Array(Vec<Reply>),
    /// Names and values in turn.
    Map(Vec<Reply>),
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        match value {
            Value::Nil => Self::Nil,
            Value::Int(number) => Self::Int(number),
            Value::Double(number) => Self::Double(number),
            Value::BulkString(bytes) => Self::Bytes(bytes),
            Value::VerbatimString { text, .. } => Self::Bytes(text.into()),
            Value::Okay => Self::Status("OK".into()),
            Value::SimpleString(text) => Self::Status(text),
            Value::ServerError(error) => {
                Self::Error(format!("{} {}", error.code(), error.details().unwrap_or_default()))
            }
            Value::Array(items) | Value::Set(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Value::Map(pairs) => {
                Self::Map(pairs.into_iter().flat_map(|(name, value)| [name.into(), value.into()]).collect())
            }
            other => panic!("unexpected reply {other:?}"),
        }
    }
}

impl Reply {
    /// Reads one reply. The `redis` crate's parser takes longer than the server takes to answer, so
    /// it would set the pace of the benchmarks.
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        Self::read_with(input, &mut Vec::new())
    }

    fn read_with(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<Self> {
        line.clear();
        input.read_until(b'\n', line)?;
        let [kind, rest @ .., b'\r', b'\n'] = &line[..] else { return Err(io::ErrorKind::UnexpectedEof.into()) };
        let (kind, text) = (*kind, String::from_utf8_lossy(rest));
        Ok(match (kind, text.parse::<i64>()) {
            (b'+', _) => Self::Status(text.into()),
            (b'-', _) => Self::Error(text.into()),
            (b',', _) => Self::Double(text.parse().unwrap()),
            (b':', Ok(number)) => Self::Int(number),
            (b'_', _) | (b'$' | b'*', Ok(-1)) => Self::Nil,
            (b'$' | b'=', Ok(length)) => {
                let mut bytes = vec![0; length as usize + 2];
                input.read_exact(&mut bytes)?;
                bytes.truncate(length as usize);
                Self::Bytes(if kind == b'=' { bytes.split_off("txt:".len()) } else { bytes })
            }
            (b'*' | b'~' | b'>', Ok(count)) => {
                Self::Array((0..count).map(|_| Self::read_with(input, line)).collect::<io::Result<_>>()?)
            }
            (b'%', Ok(pairs)) => {
                Self::Map((0..2 * pairs).map(|_| Self::read_with(input, line)).collect::<io::Result<_>>()?)
            }
            _ => panic!("unexpected reply {}{text}", kind as char),
        })
    }

    #[track_caller]
    pub fn int(&self) -> i64 {
        let Self::Int(number) = self else { panic!("expected an integer, got {self}") };
        *number
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Status(text) => text.as_bytes(),
            _ => panic!("expected a string, got {self}"),
        }
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    #[track_caller]
    pub fn items(&self) -> &[Self] {
        let (Self::Array(items) | Self::Map(items)) = self else { panic!("expected an array, got {self}") };
        items
    }

    /// Item number `index` of each row.
    #[track_caller]
    pub fn column(&self, index: usize) -> Self {
        Self::Array(self.items().iter().map(|row| row[index].clone()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.items().chunks(2).find(|pair| pair[0] == name).map(|pair| &pair[1])
    }

    /// The first token in the reply that the server made.
    pub fn token(&self) -> Option<&Self> {
        match self {
            Self::Bytes(text) if text.len() == 32 => Some(self),
            Self::Array(items) => items.iter().find_map(Self::token),
            _ => None,
        }
    }

    pub fn is_nil(&self) -> bool {
        *self == Self::Nil
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    /// The first word of an error.
    #[track_caller]
    pub fn code(&self) -> &str {
        let Self::Error(text) = self else { panic!("expected an error, got {self}") };
        text.split(' ').next().unwrap_or_default()
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(!self.is_error(), "{self}");
        self
    }
}

impl Index<usize> for Reply {
    type Output = Self;
    #[track_caller]
    fn index(&self, index: usize) -> &Self {
        let Some(item) = self.items().get(index) else { panic!("no item {index} in {self}") };
        item
    }
}

impl Index<&str> for Reply {
    type Output = Self;
    #[track_caller]
    fn index(&self, name: &str) -> &Self {
        let Some(value) = self.get(name) else { panic!("no field {name} in {self}") };
        value
    }
}

impl Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nil => write!(out, "nil"),
            Self::Int(number) => write!(out, "{number}"),
            Self::Double(number) => write!(out, "{number}"),
            Self::Bytes(bytes) if bytes.is_empty() => write!(out, "\"\""),
            Self::Bytes(bytes) => write!(out, "{}", bytes.escape_ascii()),
            Self::Status(text) | Self::Error(text) => write!(out, "{text}"),
            Self::Array(items) | Self::Map(items) => {
                write!(out, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, out)
    }
}

impl PartialEq<&str> for Reply {
    fn eq(&self, text: &&str) -> bool {
        let shown = self.to_string();
        shown == *text
    }
}
