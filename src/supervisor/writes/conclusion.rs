//! Concludes from what wardsh saw of a write whether it happened. Where it saw too little, the
//! outcome is unknown: a failure is no proof that nothing happened.

use crate::gateway::Traffic;
use crate::ledger::State;
use crate::supervisor::outcome::End;

/// EX_TEMPFAIL, and what a script passes on when its child timed out or was killed.
const USUAL_UNKNOWN_EXITS: [u8; 4] = [75, 124, 137, 143];

/// How much of a tool's traffic wardsh sees.
#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    /// It has a placeholder.
    Requests,
    /// It has a list of hosts, or no network.
    Connections,
    /// It has the host's own network.
    Nothing,
}

/// What became of the changes that were let go, and what else the gateway saw.
#[derive(Clone, Copy, Default)]
pub struct Changes {
    pub accepted: usize,
    /// They got no reply, or a server's error.
    pub in_doubt: usize,
    pub not_made: usize,
    pub traffic: Traffic,
}

/// `end` is `None` if wardsh ended the program. `unknown_exits` are the registry's, if it has any.
pub fn conclude(
    end: Option<End>,
    changes: Changes,
    sight: Sight,
    unknown_exits: Option<&[u8]>,
) -> State {
    let Changes { accepted, in_doubt, not_made, traffic } = changes;
    let Traffic { stopped, tried, reads, connections, sql } = traffic;
    let accepted = accepted + sql.committed;
    let in_doubt = in_doubt + sql.in_doubt;
    let not_made = not_made + sql.failed;
    let Some(End::Exited(code)) = end.filter(|_| in_doubt == 0) else { return State::Unknown };
    if code == 0 && (accepted > 0 || not_made + stopped == 0) {
        return State::Done;
    }
    let may_have_acted_unseen = match sight {
        Sight::Requests => false,
        Sight::Connections => connections > 0,
        Sight::Nothing => true,
    };
    let is_unknown_exit = match unknown_exits {
        Some(declared) => declared.contains(&code),
        None => may_have_acted_unseen || USUAL_UNKNOWN_EXITS.contains(&code),
    };
    // The tool exited 0 after sending only GET requests, one of which may be the write.
    let may_have_been_a_get = code == 0 && tried == 0 && reads > 0;
    if accepted > 0 || is_unknown_exit || may_have_been_a_get {
        State::Unknown
    } else {
        State::Failed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_evidence_makes_a_write_failed() {
        use Sight::*;
        use State::*;
        let none = Changes::default();
        let connected = Changes { traffic: Traffic { connections: 1, ..none.traffic }, ..none };
        let tried = Changes { traffic: Traffic { tried: 1, ..connected.traffic }, ..none };
        let accepted = Changes { accepted: 1, ..tried };
        let turned_down = Changes { not_made: 1, ..tried };
        let unanswered = Changes { in_doubt: 1, ..tried };
        let only_gets =
            Changes { traffic: Traffic { stopped: 1, reads: 1, ..connected.traffic }, ..none };
        let declared = |exits: &'static [u8]| Some(exits);
        let cases = [
            (0, none, Connections, None, Done),
            (1, none, Connections, None, Failed),
            (75, none, Connections, None, Unknown),
            (0, connected, Connections, None, Done),
            (22, connected, Connections, None, Unknown),
            (22, connected, Connections, declared(&[28]), Failed),
            (28, connected, Connections, declared(&[28]), Unknown),
            (1, none, Nothing, None, Unknown),
            (1, none, Nothing, declared(&[]), Failed),
            (0, accepted, Requests, None, Done),
            (1, accepted, Requests, declared(&[]), Unknown),
            (0, turned_down, Requests, None, Failed),
            (22, turned_down, Requests, None, Failed),
            (0, unanswered, Requests, None, Unknown),
            (0, only_gets, Requests, None, Unknown),
        ];
        for (index, (code, changes, sight, exits, state)) in cases.into_iter().enumerate() {
            let concluded = conclude(Some(End::Exited(code)), changes, sight, exits);
            assert_eq!(concluded.name(), state.name(), "case {index}");
        }
        for end in [None, Some(End::Signalled(9))] {
            assert!(conclude(end, none, Connections, Some(&[])) == Unknown);
        }
    }
}
