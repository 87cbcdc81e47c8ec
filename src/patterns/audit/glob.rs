//! The glob syntax of `KEYS` and `SCAN`, which the module API doesn't expose.

/// Takes at most `pattern.len() * name.len()` steps, since it backs up only to the latest star.
pub fn glob_matches(mut pattern: &[u8], mut name: &[u8]) -> bool {
    let mut star = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, star) = (rest, Some((rest, name)));
        } else if let [byte, others @ ..] = name
            && let Some(rest) = match_one(pattern, *byte)
        {
            (pattern, name) = (rest, others);
        } else if pattern.is_empty() && name.is_empty() {
            return true;
        } else if let Some((rest, [_, others @ ..])) = star {
            (pattern, name, star) = (rest, others, Some((rest, others)));
        } else {
            return false;
        }
    }
}

/// The pattern after its first element, if that matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matches, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (is_member, rest) = in_class(class, byte);
            (!is_member, rest)
        }
        [b'[', class @ ..] => in_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matches.then_some(rest)
}

fn in_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut is_member = false;
    loop {
        let (from, to, rest) = match class {
            [] => return (is_member, class),
            [b']', rest @ ..] => return (is_member, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        is_member |= (*from..=*to).contains(&byte);
        class = rest;
    }
}
