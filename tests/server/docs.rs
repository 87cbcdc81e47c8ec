//! The docs are true: their transcripts, their syntax, their ACLs and their links.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use kit::{Argument, Server, project_root, run, specs};

use crate::persistence::SAMPLES;

fn pages() -> Vec<(PathBuf, String)> {
    let files = [project_root(), &project_root().join("docs")].map(|folder| fs::read_dir(folder).unwrap());
    let paths = files.into_iter().flatten().map(|file| file.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn page(name: &str) -> String {
    fs::read_to_string(project_root().join("docs").join(name)).unwrap()
}

/// Each command in a page's `redis` blocks, with the words of its reply.
fn transcript(page: &str) -> Vec<(&str, Vec<&str>)> {
    let mut calls: Vec<(&str, Vec<&str>)> = Vec::new();
    let blocks = page.split("```redis\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("> ") {
            Some(command) => calls.push((command, Vec::new())),
            None => calls.last_mut().unwrap().1.extend(line.split_whitespace().take_while(|&word| word != "#")),
        }
    }
    calls
}

/// A token, a cursor, a stamp or an id, which differs on each run.
fn is_generated(word: &str) -> bool {
    word.len() >= 15 && word.chars().all(|letter| letter.is_ascii_hexdigit() || letter == '-')
}

/// A time in milliseconds, or a size, which is true if it is within a factor of two.
fn measure(word: &str) -> Option<f64> {
    word.parse().ok().filter(|&number| number >= 10_000.0 || word.contains('.'))
}

#[test]
fn every_transcript_is_what_redis_cli_prints() {
    let mut checked = 0;
    for (path, text) in pages().iter().filter(|(_, text)| !transcript(text).is_empty()) {
        let server = Server::with(&["appendonly yes", "maxmemory 256mb"]);
        let mut generated: HashMap<&str, String> = HashMap::new();
        for (command, shown) in transcript(text) {
            let typed = generated.iter().fold(command.to_owned(), |line, (shown, real)| line.replace(shown, real));
            let mut cli = server.cli().arg("--no-raw").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            writeln!(cli.stdin.take().unwrap(), "{typed}").unwrap();
            let printed = String::from_utf8(cli.wait_with_output().unwrap().stdout).unwrap();
            // After a slow command, redis-cli adds the time that it took.
            let lines = printed.lines().filter(|line| !(line.starts_with('(') && line.ends_with("s)")));
            let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
            let agree = shown.iter().zip(&words).all(|(&shown, &real)| {
                let (bare_shown, bare_real) = (shown.trim_matches('"'), real.trim_matches('"'));
                match measure(shown).zip(measure(real)) {
                    _ if is_generated(bare_shown) && shown.len() == real.len() => {
                        generated.entry(bare_shown).or_insert(bare_real.into()) == bare_real
                    }
                    Some((shown, real)) => (0.5..2.0).contains(&(real / shown)),
                    None => shown == real,
                }
            });
            assert!(agree && shown.len() == words.len(), "{}: {command} printed\n{printed}", path.display());
            checked += 1;
        }
    }
    assert!(checked > 50, "only {checked} calls were found");
}

fn syntax(arguments: &[Argument], separator: &str) -> String {
    let one = |argument: &Argument| {
        let mut value = match &argument.kind[..] {
            "pure-token" => String::new(),
            "oneof" => syntax(&argument.arguments, "|"),
            "block" => syntax(&argument.arguments, " "),
            _ => argument.name.clone(),
        };
        if argument.multiple {
            value = format!("{value} [{value} ...]");
        }
        let text = format!("{} {value}", argument.token.as_deref().unwrap_or_default());
        if argument.optional { format!("[{}]", text.trim()) } else { text.trim().into() }
    };
    arguments.iter().map(one).collect::<Vec<_>>().join(separator)
}

#[test]
fn every_command_has_its_declared_syntax() {
    let manual: String = pages().into_iter().map(|(_, text)| text.replace("\n    ", " ")).collect();
    // Parentheses may group a choice, for the reader.
    let lines: Vec<_> = manual.lines().map(|line| line.replace(['(', ')'], "")).collect();
    let declared = specs().iter().map(|spec| format!("{} {}", spec.name, syntax(&spec.arguments, " ")));
    let missing: Vec<_> = declared.filter(|line| !lines.contains(&line.trim().into())).collect();
    assert!(missing.is_empty(), "the docs lack:\n{}", missing.join("\n"));
}

#[test]
fn every_metric_is_listed() {
    let (info, page) = (Server::start().client().run("INFO pattern").text(), page("monitoring.md"));
    let fields: Vec<_> = info.lines().filter_map(|line| line.strip_prefix("pattern_")?.split(':').next()).collect();
    assert!(!fields.is_empty());
    assert_eq!(fields.into_iter().filter(|field| !page.contains(&format!("`{field}`"))).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_application_acls_allow_the_patterns_and_deny_apply() {
    let (server, page) = (Server::start(), page("operations.md"));
    let mut admin = server.client();
    let broad = transcript(&page).into_iter().find(|(command, _)| command.starts_with("ACL SETUSER app")).unwrap().0;
    let narrow = page.split('`').find(|code| code.contains("+@pattern")).unwrap();
    let narrow = format!("ACL SETUSER app -@all {narrow}");
    let has_category = !admin.run("ACL CAT pattern").is_error();
    for rules in [Some(broad), has_category.then_some(&narrow)].into_iter().flatten() {
        admin.all(["FLUSHALL", rules]);
        let mut app = server.client();
        app.run("AUTH app change-me").ok();
        app.all(SAMPLES.map(|call| call.replacen(' ', " app:", 1)));
        let id = app.run("PATTERN.CONSUME app:topic g c")[1][0][0].text();
        assert_eq!(run!(app, "XACK app:topic g {id}"), "1");
        app.run("PATTERN.PUBLISH app:topic 5 m CHANNEL app:live").ok();
        for call in ["APPLY app:k payload", "LOCK other 30", "PUBLISH app:topic 5 m CHANNEL other"] {
            assert_eq!(run!(app, "PATTERN.{call}").code(), "NOPERM", "{call}");
        }
    }
}

#[test]
fn every_link_leads_somewhere() {
    let is_dropped = |letter: char| !letter.is_alphanumeric() && !" -_".contains(letter);
    let anchor = |heading: &str| heading.to_lowercase().replace(is_dropped, "").replace(' ', "-");
    let mut broken = Vec::new();
    for (path, text) in pages() {
        for link in text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().filter_map(|line| line.split_once("# ")).any(|(_, heading)| anchor(heading) == wanted)
            };
            if !(target.exists() && (wanted.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
