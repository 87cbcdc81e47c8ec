//! `commands.json`: the one declaration of each command, in the format of the server's own.

use std::collections::BTreeMap;

use serde::Deserialize;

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
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum KeyFlag {
    Ro,
    Rw,
    Access,
    Update,
    Insert,
    Delete,
    NotKey,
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
