//! Reads the start of git's `git-receive-pack` request, which says what a push updates.
//!
//! The format is that of gitprotocol-pack(5): a *pkt-line* for each ref, a flush, perhaps options
//! and another flush, and then the objects.

use std::io::Read;

use hyper::Method;
use hyper::header::CONTENT_ENCODING;
use hyper::http::request::Parts;
use memchr::memmem;

use crate::gateway::checkpoint::RefUpdate;

/// Room for some 10,000 refs.
pub const MAX_COMMANDS: u64 = 2 << 20;
const FLUSH: &[u8] = b"0000";

#[derive(Debug, PartialEq)]
pub struct Push {
    pub updates: Vec<RefUpdate>,
    pub options: Vec<String>,
}

pub fn is_push(head: &Parts) -> bool {
    head.method == Method::POST
        && head.uri.path().ends_with("/git-receive-pack")
        && head.uri.query().is_none()
        && !head.headers.contains_key(CONTENT_ENCODING)
}

/// Before a long push, git sends a flush alone. That only tries its login, and needs no host.
pub fn is_probe(body: impl Read) -> bool {
    let mut start = Vec::new();
    body.take(5).read_to_end(&mut start).is_ok() && start == FLUSH
}

/// `None` for anything but plain updates. A signed push has its updates inside a certificate.
pub fn parse(mut body: &[u8]) -> Option<Push> {
    let mut updates = Vec::new();
    let mut has_options = false;
    for line in lines_up_to_flush(&mut body)? {
        let (command, capabilities) = line.split_once('\0').unwrap_or((line, ""));
        has_options |= capabilities.split(' ').any(|name| name == "push-options");
        match command.split(' ').collect::<Vec<_>>()[..] {
            ["shallow", id] if is_object_id(id) => {}
            [old, new, name] if is_object_id(old) && is_object_id(new) && is_ref(name) => {
                let existing = |id: &str| id.contains(|c| c != '0').then(|| id.to_owned());
                updates.push(RefUpdate {
                    name: name.into(),
                    old: existing(old),
                    new: existing(new),
                });
            }
            _ => return None,
        }
    }
    let options = if has_options { lines_up_to_flush(&mut body)? } else { Vec::new() };
    let is_whole = !updates.is_empty() && (body.is_empty() || body.starts_with(b"PACK"));
    is_whole.then(|| Push { updates, options: options.into_iter().map(Into::into).collect() })
}

/// A host that rejects every update still answers 200, with an `ng` line for each.
pub fn is_rejected(reply: &[u8]) -> bool {
    memmem::find(reply, b"ng refs/").is_some() && memmem::find(reply, b"ok refs/").is_none()
}

/// Takes them from the start of `bytes`.
fn lines_up_to_flush<'a>(bytes: &mut &'a [u8]) -> Option<Vec<&'a str>> {
    let mut lines = Vec::new();
    loop {
        // The length counts its own four digits.
        let digits = bytes.split_off(..4)?;
        if digits == FLUSH {
            return Some(lines);
        }
        let length = u16::from_be_bytes(hex::FromHex::from_hex(digits).ok()?);
        let line = str::from_utf8(bytes.split_off(..usize::from(length.checked_sub(4)?))?).ok()?;
        lines.push(line.strip_suffix('\n').unwrap_or(line));
    }
}

/// Of SHA-1, or of SHA-256.
fn is_object_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_ref(name: &str) -> bool {
    name.starts_with("refs/") && !name.contains(char::is_control)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An empty line stands for a flush, and `A` and `Z` for object ids.
    fn request(lines: &[&str], rest: &str) -> Option<Push> {
        let packet = |line: &&str| match line.replace('A', &"a".repeat(40)) {
            line if line.is_empty() => "0000".into(),
            line => {
                let line = line.replace('Z', &"0".repeat(40));
                format!("{:04x}{line}", line.len() + 4)
            }
        };
        parse((lines.iter().map(packet).collect::<String>() + rest).as_bytes())
    }

    #[test]
    fn each_update_and_option_is_read() {
        let lines = [
            "shallow A",
            "Z A refs/heads/é\0 push-options",
            "A Z refs/tags/v\n",
            "",
            "ci.skip",
            "",
        ];
        let id = Some("a".repeat(40));
        let updates = vec![
            RefUpdate { name: "refs/heads/é".into(), old: None, new: id.clone() },
            RefUpdate { name: "refs/tags/v".into(), old: id, new: None },
        ];
        assert_eq!(
            request(&lines, "PACK"),
            Some(Push { updates, options: vec!["ci.skip".into()] })
        );
    }

    #[test]
    fn what_a_host_could_read_in_another_way_is_no_push() {
        for (lines, rest) in [
            (&["Z A refs/heads/a"][..], ""),
            (&["Z A refs/heads/a", "", "Z A refs/heads/main", ""], ""),
            (&["Z A refs/heads/a\nZ A refs/heads/main", ""], ""),
            (&["push-cert\0", "Z A refs/heads/a", "push-cert-end", ""], "PACK"),
            (&["Z A HEAD", ""], ""),
            (&[""], ""),
            (&[], "0001"),
            (&[], "+032"),
        ] {
            assert_eq!(request(lines, rest), None, "{lines:?} {rest}");
        }
    }
}
