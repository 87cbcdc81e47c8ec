//! The two commands that are not for applications: `APPLY` and `PROBE`.

use crate::error::Result;
use crate::executor::{Call, One, Outcome, Request, command};
use crate::grammar::{Bytes, KeyName, UPDATES};
use crate::host::Key;
use crate::patterns::codec::{self, Envelope};
use crate::patterns::state::Invalid;
use crate::patterns::stored::{Kind, Stored, Visitor};

// Not `deny-oom`, which a full replica would enforce on its primary's stream.
command! {
    /// Carries a change to replicas and the AOF. Not for applications.
    APPLY since "0.1.0", "write", "O(N) for a payload of N bytes";
    struct Apply {
        key: KeyName<UPDATES>,
        payload: Bytes,
    }
}

struct Replay<'c>(Key<'c>, Envelope<'c>, &'c Call<'c>);

impl Visitor for Replay<'_> {
    type Output = Result;

    fn visit<T: Stored>(self) -> Result {
        One::<T>::replay(self.0, &self.1.message::<T>()?, self.2)
    }
}

impl Request for Apply<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        #[cfg(feature = "panic-on-request")]
        assert!(self.payload != b"panic", "a test asked for this");
        let envelope = codec::open(self.payload)?;
        let kind = Kind::ALL.into_iter().find(|kind| kind.profile().number == envelope.number);
        kind.ok_or(Invalid("its type is unknown"))?.visit(Replay(Key::write(call.ctx, self.key)?, envelope, call))?;
        call.reply().line("OK");
        Ok(Outcome::Answered)
    }
}

command! {
    /// Changes nothing. The module calls it to learn whether the server would take a write.
    PROBE since "0.2.0", "write deny-oom fast", "O(1)";
    #[expect(dead_code, reason = "only the server looks at the key, for its slot")]
    struct Probe {
        key: KeyName<UPDATES>,
    }
}

impl Request for Probe<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        call.reply().line("OK");
        Ok(Outcome::Answered)
    }
}
