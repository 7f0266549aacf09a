//! The files that wardsh gives a sandbox beside those of its spec.

use std::path::{Path, PathBuf};

use super::java_trust_store;
use crate::policy::{self, AUTHORITIES_FILE, JAVA_TRUST_STORE, OWN_FOLDER, Spec};
use crate::registry::Network;

pub struct OwnFile {
    pub path: PathBuf,
    pub content: Vec<u8>,
    /// A file of the host in whose place it appears too.
    pub replaces: Option<PathBuf>,
}

/// `authorities` are the certificates that its programs are to trust. `names` are lines for the
/// hosts file of a screened network, which lead to the gateway.
pub fn list(spec: &Spec, authorities: Option<Vec<u8>>, names: &str) -> Vec<OwnFile> {
    let mut files = Vec::new();
    if let Some(content) = authorities {
        if policy::wants_java_trust_store(spec.env()) {
            let content = java_trust_store::from_pem(&content);
            files.push(OwnFile { path: JAVA_TRUST_STORE.into(), content, replaces: None });
        }
        files.push(OwnFile { path: AUTHORITIES_FILE.into(), content, replaces: None });
    }
    // The host's own files would lead names past the gateway, to addresses that have no route.
    if let Network::Hosts(_) = spec.network() {
        let machine = nix::sys::utsname::uname()
            .map(|system| system.nodename().to_string_lossy().into_owned());
        files.push(in_etc("resolv.conf", "nameserver 127.0.0.1\n".into()));
        files.push(in_etc(
            "hosts",
            format!("127.0.0.1 localhost {}\n", machine.unwrap_or_default()),
        ));
    } else if !names.is_empty() {
        let machines = std::fs::read_to_string("/etc/hosts").unwrap_or_default();
        files.push(in_etc("hosts", with_names(names, &machines)));
    }
    files
}

/// A resolver returns every line that has a name, so the machine's lines lose those of `names`.
fn with_names(names: &str, machines: &str) -> String {
    let is_ours =
        |word: &&str| names.split_whitespace().any(|name| name.eq_ignore_ascii_case(word));
    let line = |line: &str| {
        let words = line.split_whitespace().filter(|word| !is_ours(word));
        Vec::from_iter(words).join(" ") + "\n"
    };
    names.to_owned() + &String::from_iter(machines.lines().map(line))
}

fn in_etc(name: &str, text: String) -> OwnFile {
    OwnFile {
        path: Path::new(OWN_FOLDER).join(name),
        content: text.into(),
        replaces: Path::new("/etc").join(name).canonicalize().ok(),
    }
}

#[test]
fn a_name_that_leads_to_the_gateway_leads_nowhere_else() {
    let hosts = with_names("127.128.0.1 a.test\n", "10.0.0.1\tA.test b.test\n");
    assert_eq!(hosts, "127.128.0.1 a.test\n10.0.0.1 b.test\n");
}
