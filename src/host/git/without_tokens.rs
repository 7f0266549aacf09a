//! Takes out of a configuration file what a sandbox must not see or cannot use: tokens, and signing.

use std::io;

use super::edit::{self, Changes};
use super::settings::{self, PieceKind, Setting};
use crate::redact::is_random;

const SECRET_KEYS: [&str; 6] = ["extraheader", "cookiefile", "pass", "token", "secret", "apikey"];
const SIGNING_KEYS: [&str; 2] = ["gpgsign", "forcesignannotated"];

pub fn without_tokens(text: &[u8]) -> io::Result<Vec<u8>> {
    let mut changes = Changes::new();
    for (name, settings) in edit::by_name(text)? {
        let kept: Vec<_> = settings.iter().filter_map(cleaned).collect();
        if kept != settings {
            changes.insert(name, kept);
        }
    }
    let text = if changes.is_empty() { text.to_vec() } else { edit::apply(text, &changes)? };
    let mut kept = Vec::new();
    for piece in settings::pieces(&text)? {
        let is_setting = matches!(piece.kind, PieceKind::Setting(_));
        let is_comment = matches!(piece.kind, PieceKind::Comment);
        let written = String::from_utf8_lossy(&piece.text);
        // A header that has a login has lost its settings above.
        if is_setting || without_logins(&written) == written && !(is_comment && has_token(&written))
        {
            kept.extend(piece.text);
        }
    }
    Ok(kept)
}

fn cleaned(setting: &Setting) -> Option<Setting> {
    let subsection = String::from_utf8_lossy(setting.subsection.as_deref().unwrap_or_default());
    if setting.section == "credential"
        || SECRET_KEYS.iter().any(|word| setting.key.contains(word))
        || SIGNING_KEYS.contains(&&*setting.key)
        || without_logins(&subsection) != subsection
    {
        return None;
    }
    let value = String::from_utf8_lossy(setting.value.as_deref().unwrap_or_default());
    let public = without_logins(&value);
    // The names of branches, repositories and folders may look random.
    let holds_names = ["branch", "remote", "submodule", "core", "include", "includeif", "user"]
        .contains(&&*setting.section);
    if !holds_names && has_token(&public) {
        return None;
    }
    Some(if public == value { setting.clone() } else { setting.with_value(&public) })
}

/// Over HTTP the user's name may be the token. Over SSH it is needed.
fn without_logins(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut public = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = piece.split(['/', ' ']).next().unwrap_or_default();
        let login = authority.rsplit_once('@').map(|(login, _)| login);
        let is_secret = |login: &&str| login.contains(':') || !public.ends_with("ssh");
        let host = &piece[login.filter(is_secret).map_or(0, |login| login.len() + 1)..];
        public += "://";
        public += host;
    }
    public
}

fn has_token(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-+".contains(c));
    words.any(|word| word.len() >= 20 && is_random(word.as_bytes()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn tokens_and_signing_go_and_the_rest_stays() {
        let kept = "[core]\n\tbare = false # note\n[remote \"a\"]\n\turl = ssh://git@host/r\n";
        for (more, expected) in [
            ("", ""),
            ("\tpushurl = https://u:TOKEN@host/r\n", "\tpushurl = https://host/r\n"),
            ("\tpushurl = https://TOKEN@host/r\n", "\tpushurl = https://host/r\n"),
            ("[http \"https://host/\"]\n\textraHeader = AUTHORIZATION: basic x\n", ""),
            ("[url \"https://TOKEN@host/\"]\n\tinsteadOf = https://host/\n", ""),
            ("[credential]\n\thelper = store\n", ""),
            ("[alias]\n\tx = !curl -u TOKEN\n", ""),
            ("[commit]\n\tgpgSign = true\n", ""),
            ("# url = https://u:short@host\n", "\n"),
        ] {
            let text = format!("{kept}{more}").replace("TOKEN", "Hq72nVx91LpZZ41Jw38bYt40");
            let cleaned = super::without_tokens(text.as_bytes()).unwrap();
            assert_eq!(String::from_utf8(cleaned).unwrap(), format!("{kept}{expected}"));
        }
    }
}
