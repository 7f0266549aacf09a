//! What the agent is told when a program wants a host that is not declared.

use super::error::Error;
use crate::registry::Host;

/// Whose sandbox a gateway serves.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Shell,
    Tool,
}

pub fn refusal(host: &Host, declared: &[Host], owner: Owner) -> Error {
    let declared: Vec<_> = declared.iter().map(Host::to_string).collect();
    let others = if declared.is_empty() {
        "nor is any other".to_owned()
    } else {
        format!("only {}", declared.join(", "))
    };
    let key = match owner {
        Owner::Shell => "the shell's `downloads` if packages come from it, or else to `network`",
        Owner::Tool => "`network`",
    };
    Error::Refused(format!(
        "the host {host} is not declared, {others}. Ask the operator to add it to {key}"
    ))
}

/// For a connection to the shell's own loopback that no server took.
pub fn nothing_listens(host: &Host) -> Error {
    let address = if host.port == 443 { format!("{host}:443") } else { host.to_string() };
    Error::Failed(format!(
        "nothing listens on {address} in this sandbox. A background server ends with the `-c` call \
         that started it, so start it in the call that uses it. That port of the machine's own \
         loopback is not declared: to reach a server there, ask the operator to add it to `network`"
    ))
}

/// Whether `name` stands for the sandbox itself. `machine` is the machine's name, in lower case.
/// Resolvers ask for these although `/etc/hosts` has them, also with the machine's domain added.
pub fn is_own_name(name: &str, machine: &str) -> bool {
    let (short, domain) = machine.split_once('.').unwrap_or((machine, ""));
    let bare = name.strip_suffix(domain).and_then(|rest| rest.strip_suffix('.')).unwrap_or(name);
    ["localhost", "localhost.localdomain", machine, short].contains(&bare)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_machines_names_are_its_own() {
        for (name, machine, expected) in [
            ("localhost", "box", true),
            ("box", "box", true),
            ("box.corp.test", "box.corp.test", true),
            ("localhost.corp.test", "box.corp.test", true),
            ("other.corp.test", "box.corp.test", false),
            ("box.test", "box", false),
            ("api.localhost", "box", false),
        ] {
            assert_eq!(super::is_own_name(name, machine), expected, "{name}");
        }
    }
}
