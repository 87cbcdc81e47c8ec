//! A command's arguments and keys, as the server describes them in `COMMAND DOCS` and `COMMAND INFO`.

/// Numbered as in the module API.
#[derive(Clone, Copy, PartialEq)]
pub enum ArgumentKind {
    String = 0,
    Integer = 1,
    Double = 2,
    Key = 3,
    Pattern = 4,
    PureToken = 6,
    OneOf = 7,
    Block = 8,
}

pub struct Argument {
    pub name: String,
    pub kind: ArgumentKind,
    pub token: Option<&'static str>,
    pub is_optional: bool,
    pub is_multiple: bool,
    /// For a key: the API's flags for what the command does with it.
    pub key_flags: u32,
    /// For a key: the position of its [`KeySpec`].
    pub key_spec: Option<usize>,
    pub parts: Vec<Argument>,
}

impl Argument {
    pub fn new(name: &str, kind: ArgumentKind) -> Self {
        let (name, parts) = (name.to_lowercase(), Vec::new());
        Self { name, kind, token: None, is_optional: false, is_multiple: false, key_flags: 0, key_spec: None, parts }
    }

    pub fn word(word: &'static str) -> Self {
        Self { token: Some(word), ..Self::new(word, ArgumentKind::PureToken) }
    }

    /// A block or a choice, or the part itself if there is only one.
    pub fn group(name: &str, kind: ArgumentKind, parts: Vec<Self>) -> Self {
        <[Self; 1]>::try_from(parts).map_or_else(|parts| Self { parts, ..Self::new(name, kind) }, |[only]| only)
    }
}

/// Where the server finds one key, or one counted list of keys.
pub struct KeySpec {
    pub flags: u32,
    /// The position of the key or the count. With a keyword, where the search for that begins.
    pub position: i32,
    pub keyword: Option<&'static str>,
    pub is_counted: bool,
    /// Every argument from `position` on is a key.
    pub is_to_the_end: bool,
}
