//! The module's commands, as a running server describes them in `COMMAND DOCS` and `COMMAND INFO`.

use std::sync::LazyLock;

use crate::{Client, Reply, Server, run};

pub struct Spec {
    /// In capitals, with its prefix.
    pub name: String,
    pub summary: String,
    pub arity: i64,
    /// Such as `write`, `readonly` and `blocking`.
    pub flags: Vec<String>,
    pub arguments: Vec<Argument>,
}

pub struct Argument {
    pub name: String,
    /// The server's word for its type, such as `key`, `integer`, `oneof` or `pure-token`.
    pub kind: String,
    pub token: Option<String>,
    pub optional: bool,
    pub multiple: bool,
    /// The parts of a block, or the choices of a `oneof`.
    pub arguments: Vec<Argument>,
}

/// Every command, in order of name. The first call starts a server to ask.
pub fn specs() -> &'static [Spec] {
    static SPECS: LazyLock<Vec<Spec>> = LazyLock::new(|| {
        let server = Server::start();
        let mut client = server.client();
        let mut names = texts(Some(&client.run("COMMAND LIST FILTERBY MODULE pattern")));
        names.sort();
        names.iter().map(|name| Spec::read(&mut client, name)).collect()
    });
    &SPECS
}

fn texts(list: Option<&Reply>) -> Vec<String> {
    list.into_iter().flat_map(Reply::items).map(Reply::text).collect()
}

fn arguments(parent: &Reply) -> Vec<Argument> {
    let read = |docs: &Reply| {
        let has_flag = |flag: &str| texts(docs.get("flags")).contains(&flag.into());
        Argument {
            name: docs["name"].text(),
            kind: docs["type"].text(),
            token: docs.get("token").map(Reply::text),
            optional: has_flag("optional"),
            multiple: has_flag("multiple"),
            arguments: arguments(docs),
        }
    };
    parent.get("arguments").into_iter().flat_map(Reply::items).map(read).collect()
}

impl Spec {
    fn read(client: &mut Client, name: &str) -> Self {
        let (docs, info) = (&run!(client, "COMMAND DOCS {name}")[1], &run!(client, "COMMAND INFO {name}")[0]);
        Self {
            name: name.to_uppercase(),
            summary: docs["summary"].text(),
            arity: info[1].int(),
            flags: texts(Some(&info[2])),
            arguments: arguments(docs),
        }
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().any(|found| found == flag)
    }

    /// The words that start its options.
    pub fn options(&self) -> Vec<&str> {
        self.arguments.iter().filter(|argument| argument.optional).flat_map(Argument::tokens).collect()
    }
}

impl Argument {
    /// The words that can start it.
    fn tokens(&self) -> Vec<&str> {
        self.token
            .as_deref()
            .map_or_else(|| self.arguments.iter().flat_map(Self::tokens).collect(), |token| vec![token])
    }
}
