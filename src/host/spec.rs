//! `commands.json`: the one declaration of each command, in the format of the server's own.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Str;

#[derive(Deserialize)]
pub struct Command {
    pub summary: String,
    pub complexity: String,
    pub since: String,
    pub arity: i32,
    pub command_flags: Vec<String>,
    pub acl_categories: Vec<String>,
    #[serde(default)]
    pub command_tips: Vec<String>,
    #[serde(default)]
    pub key_specs: Vec<KeySpec>,
    #[serde(default)]
    pub arguments: Vec<Argument>,
}

#[derive(Deserialize)]
pub struct KeySpec {
    pub flags: Vec<KeyFlag>,
    pub begin_search: Begin,
    pub find_keys: Find,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum KeyFlag {
    Ro,
    Rw,
    Access,
    Update,
    Insert,
    Delete,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Begin {
    Index { pos: u8 },
    Keyword { keyword: String, startfrom: u8 },
}

/// Our commands have one key at the start of a spec, or a count and then that many.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Find {
    Range {},
    Keynum {},
}

#[derive(Deserialize)]
pub struct Argument {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ArgumentKind,
    pub token: Option<String>,
    pub key_spec_index: Option<i32>,
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    pub multiple: bool,
    #[serde(default)]
    pub arguments: Vec<Argument>,
}

/// Numbered as in the module API.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ArgumentKind {
    String = 0,
    Integer = 1,
    Double = 2,
    Key = 3,
    Pattern = 4,
    PureToken = 6,
    Oneof = 7,
    Block = 8,
}

pub fn read() -> serde_json::Result<BTreeMap<String, Command>> {
    serde_json::from_str(include_str!("../../commands.json"))
}

/// The position after the first `keyword` at or past `from`, if there is one.
fn after_keyword(argv: &[Str], keyword: &str, from: usize) -> Option<usize> {
    (from + 1..argv.len()).find(|&at| argv[at - 1].bytes().eq_ignore_ascii_case(keyword.as_bytes()))
}

impl KeySpec {
    /// The positions of this spec's keys in `argv`, which starts with the command's name.
    pub fn positions(&self, argv: &[Str]) -> std::ops::Range<usize> {
        let start = match &self.begin_search {
            Begin::Index { pos } => usize::from(*pos),
            Begin::Keyword { keyword, startfrom } => {
                after_keyword(argv, keyword, (*startfrom).into()).unwrap_or(argv.len())
            }
        };
        let (first, count) = match self.find_keys {
            Find::Range {} => (start, Some(1)),
            Find::Keynum {} => {
                (start + 1, argv.get(start).and_then(|count| str::from_utf8(count.bytes()).ok()?.parse().ok()))
            }
        };
        first..first.saturating_add(count.unwrap_or(0)).min(argv.len())
    }
}

impl Command {
    /// Whether one fixed position fails to describe the keys. Cluster routing then needs a callback.
    pub fn has_movable_keys(&self) -> bool {
        self.key_specs
            .iter()
            .any(|spec| !matches!((&spec.begin_search, &spec.find_keys), (Begin::Index { .. }, Find::Range {})))
    }
}
