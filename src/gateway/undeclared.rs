//! What the agent is told when a program wants a host that is not declared.

use std::path::PathBuf;

use super::error::Error;
use crate::policy::metadata;
use crate::registry::Host;

/// Whose sandbox a gateway serves.
#[derive(Clone, PartialEq)]
pub enum Owner {
    /// With the registry, if wardsh was told which to use.
    Shell {
        named_registry: Option<PathBuf>,
    },
    Tool,
}

pub fn refusal(host: &Host, declared: &[Host], owner: &Owner) -> Error {
    let declared: Vec<_> = declared.iter().map(Host::to_string).collect();
    let others = if declared.is_empty() {
        "nor is any other".to_owned()
    } else {
        format!("only {}", declared.join(", "))
    };
    let advice = match owner {
        _ if metadata::is_metadata_host(host) => {
            "It is a cloud's metadata address, and stays closed".into()
        }
        Owner::Shell { named_registry } => {
            let command = allow_command(host, named_registry.as_ref());
            format!(
                "Ask the operator to run `{command}`, or `{command} --downloads` if only packages come from it"
            )
        }
        Owner::Tool => "Ask the operator to add it to `network`".into(),
    };
    Error::Refused(format!("the host {host} is not declared, {others}. {advice}"))
}

/// The agent chose the host, and a person will paste this into a shell.
fn allow_command(host: &Host, registry: Option<&PathBuf>) -> String {
    let mut words = vec!["wardsh".to_owned(), "allow".into(), host.to_string()];
    if let Some(file) = registry {
        words.extend(["--registry".into(), file.to_string_lossy().into_owned()]);
    }
    let quoted = |word: &String| {
        let is_plain =
            word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte));
        if is_plain {
            word.clone()
        } else {
            shlex::try_quote(word).unwrap_or_default().into_owned()
        }
    };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// For a connection to the shell's own loopback that no server took.
pub fn nothing_listens(host: &Host, named_registry: Option<&PathBuf>) -> Error {
    let command = allow_command(host, named_registry);
    let address = if host.port == 443 { format!("{host}:443") } else { host.to_string() };
    Error::Failed(format!(
        "nothing listens on {address} in this sandbox. A background server ends with the `-c` call \
         that started it, so start it in the call that uses it. That port of the machine's own \
         loopback is not declared: to reach a server there, ask the operator to run `{command}`"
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
