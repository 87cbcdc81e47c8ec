use kit::{Server, run};
use rand::{RngExt, SeedableRng, rngs::StdRng};

#[test]
fn ties_share_a_rank_across_pages() {
    let server = Server::start();
    let mut c = server.client();
    let adds = c.all(["101 a", "100 b", "100 c", "99 d"].map(|entry| format!("PATTERN.BOARDADD k {entry}")));
    assert_eq!(adds, ["[1, 101, 1]", "[2, 100, 2]", "[2, 100, 3]", "[4, 99, 4]"]);
    assert_eq!(c.run("PATTERN.BOARDREAD k 2"), "[[1, a, 101], [2, c, 100]]");
    assert_eq!(c.run("PATTERN.BOARDREAD k 2 OFFSET 2"), "[[2, b, 100], [4, d, 99]]");
    assert_eq!(c.run("PATTERN.BOARDREAD k 3 AROUND b LOWWINS"), "[[1, d, 99], [2, b, 100], [2, c, 100]]");
    let empty = ["k 2 OFFSET 4", "k 2 OFFSET 9007199254740991", "k 2 AROUND nobody", "missing 2", "missing 2 AROUND a"];
    assert_eq!(c.all(empty.map(|read| format!("PATTERN.BOARDREAD {read}"))), ["[]"; 5]);
}

#[test]
fn a_call_that_changes_no_score_writes_nothing() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.BOARDADD k inf a", "PATTERN.BOARDADD k 5 b"]);
    c.assert_no_write("k", |c| {
        assert_eq!(
            c.pipeline(["PATTERN.BOARDADD k 4 b", "PATTERN.BOARDADD k 1 c CAP 2"]),
            ["[2, 5, 2]", "[nil, 1, 2]"]
        );
        assert!(c.run("PATTERN.BOARDADD k -inf a INCR").to_string().contains("NaN"));
    });
}

#[test]
fn scores_are_sent_as_zscore_sends_them_and_replicate_exactly() {
    let server = Server::start();
    let replica = server.replica(&[]);
    for mut c in [server.client(), server.client().resp3()] {
        for score in ["0.1", "-0", "1e300", "5e-324", "9007199254740993", "9223372036854775808", "-inf"] {
            let added = run!(c, "PATTERN.BOARDADD k {score} m SET TTL 1h");
            assert_eq!(added[1], c.run("ZSCORE k m"));
            assert_eq!(added[1], c.run("PATTERN.BOARDREAD k 1")[0][2]);
            server.sync(&replica);
            assert_eq!(server.digest(), replica.digest(), "{score}");
        }
    }
}

#[test]
fn boards_agree_with_a_naive_model() {
    let server = Server::start();
    let mut c = server.client();
    for seed in 0..12 {
        let mut rng = StdRng::seed_from_u64(seed);
        let (flag, sign) = [("", -1), ("LOWWINS", 1)][seed as usize % 2];
        let (names, scores) = [(10, 5), (400, 3), (400, 300)][seed as usize % 3];
        let mut model: Vec<(i64, String)> = Vec::new();
        let rank =
            |model: &[(i64, String)], score: i64| 1 + model.iter().filter(|row| row.0 * sign < score * sign).count();
        for _ in 0..500 {
            let (name, given) = (format!("m{}", rng.random_range(0..names)), rng.random_range(0..scores));
            let update = ["BEST", "SET", "INCR"][rng.random_range(0..3)];
            let cap = (update != "INCR" && rng.random_bool(0.2))
                .then(|| (model.len() + 1).saturating_sub(rng.random_range(0..4)).max(1));
            let old = model.iter().position(|row| row.1 == name).map(|at| model.remove(at).0);
            let score = match (update, old) {
                ("BEST", Some(old)) => sign * (old * sign).min(given * sign),
                ("INCR", Some(old)) => old + given,
                _ => given,
            };
            model.push((score, name.clone()));
            model.sort_by(|a, b| if sign == 1 { a.cmp(b) } else { b.cmp(a) });
            model.truncate(cap.unwrap_or(usize::MAX));
            let position = model.iter().position(|row| row.1 == name);
            let placed = position.map_or("nil".into(), |_| rank(&model, score).to_string());
            let cap = cap.map(|cap| format!("CAP {cap}")).unwrap_or_default();
            let added = run!(c, "PATTERN.BOARDADD {seed} {given} {name} {update} {flag} {cap}");
            assert_eq!(added.to_string(), format!("[{placed}, {score}, {}]", model.len()), "seed {seed}");

            let (start, offset) = match position.filter(|_| rng.random()) {
                Some(at) => (format!("AROUND {name}"), at.saturating_sub(2).min(model.len().saturating_sub(5))),
                None => {
                    Some(rng.random_range(0..=model.len())).map(|offset| (format!("OFFSET {offset}"), offset)).unwrap()
                }
            };
            let rows: Vec<_> = model[offset..]
                .iter()
                .take(5)
                .map(|(score, name)| format!("[{}, {name}, {score}]", rank(&model, *score)))
                .collect();
            assert_eq!(
                run!(c, "PATTERN.BOARDREAD {seed} 5 {start} {flag}").to_string(),
                format!("[{}]", rows.join(", ")),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn members_come_best_first_with_their_ranks_on_the_whole_board() {
    let server = Server::start();
    let mut c = server.client();
    c.run("ZADD k 101 a 100 b 100 c 99 d");
    for (read, page) in [
        ("9 MEMBERS 5 d nobody b c d", "[[2, c, 100], [2, b, 100], [4, d, 99]]"),
        ("1 MEMBERS 2 a b LOWWINS", "[[2, b, 100]]"),
        ("9 FIRSTWINS MEMBERS 2 b c", "[[2, c, 100], [3, b, 100]]"),
        ("9 MEMBERS 0", "[]"),
    ] {
        assert_eq!(run!(c, "PATTERN.BOARDREAD k {read}"), page);
    }
    assert_eq!(c.run("PATTERN.BOARDREAD missing 9 MEMBERS 1 a"), "[]");
    assert_eq!(c.run("PATTERN.BOARDREAD k 9 MEMBERS 1 a OFFSET 1").code(), "ERR");
}

#[test]
fn the_first_to_a_score_ranks_higher_in_both_encodings_and_on_a_replica() {
    for encoding in ["zset-max-listpack-entries 128", "zset-max-listpack-entries 0"] {
        let server = Server::with(&[encoding]);
        let (replica, mut c) = (server.replica(&[]), server.client());
        for score in [0_i64, -5, 100, 1 << 32, -(1 << 32)] {
            for (order, native) in [("FIRSTWINS", "REV"), ("FIRSTWINS LOWWINS", "")] {
                let key = format!("{score}{native}");
                let adds =
                    c.all(["b", "c", "a", "b"].map(|name| format!("PATTERN.BOARDADD {key} {score} {name} {order}")));
                assert_eq!(kit::Reply::Array(adds).column(0), "[1, 2, 3, 1]");
                let page = run!(c, "PATTERN.BOARDREAD {key} 2 OFFSET 1 {order}");
                assert_eq!(page.to_string(), format!("[[2, c, {score}], [3, a, {score}]]"));
                assert_eq!(run!(c, "ZRANGE {key} 0 -1 {native}"), "[b, c, a]");
            }
        }
        c.assert_no_write("100REV", |c| {
            assert_eq!(c.run("PATTERN.BOARDADD 100REV 0 c INCR FIRSTWINS"), "[2, 100, 3]");
            assert_eq!(c.run("PATTERN.BOARDADD 100REV 100 z CAP 3 FIRSTWINS"), "[nil, 100, 3]");
            for refused in ["0.5 c", "4294967297 c", "4294967296 c INCR"] {
                assert!(
                    run!(c, "PATTERN.BOARDADD 100REV {refused} FIRSTWINS").to_string().contains("whole"),
                    "{refused}"
                );
            }
        });
        server.sync(&replica);
        assert_eq!(server.digest(), replica.digest());
    }
}
