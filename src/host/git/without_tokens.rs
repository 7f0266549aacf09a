//! Takes out of a configuration file what a sandbox must not see or cannot use: tokens, and signing.

use std::io;

use super::edit::{self, Changes};
use super::settings::{self, PieceKind, Setting};
use crate::redact::is_random;

/// A key that has one of these in its name.
const SECRET_KEYS: &str = "apikey cookiefile extraheader pass secret sshcommand token";
const SIGNING_KEYS: [&str; 2] = ["gpgsign", "forcesignannotated"];
/// The names of branches, repositories and folders may look random.
const KEYS_OF_NAMES: &str = "attributesfile branch description email excludesfile fetch hookspath merge name path push \
    pushremote pushurl remote signingkey url worktree";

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
        if is_setting || !(has_secret_url(&written) || is_comment && has_token(&written)) {
            kept.extend(piece.text);
        }
    }
    Ok(kept)
}

fn cleaned(setting: &Setting) -> Option<Setting> {
    let subsection = String::from_utf8_lossy(setting.subsection.as_deref().unwrap_or_default());
    let value = String::from_utf8_lossy(setting.value.as_deref().unwrap_or_default());
    let is_off = ["false", "no", "off", "0"].contains(&&*value.to_lowercase());
    let is_secret = SECRET_KEYS.split(' ').any(|word| setting.key.contains(word))
        || setting.section == "credential";
    if (is_secret || SIGNING_KEYS.contains(&&*setting.key)) && !is_off
        || has_secret_url(&subsection)
    {
        return None;
    }
    let public = without_logins(&value);
    if !KEYS_OF_NAMES.split_whitespace().any(|key| key == setting.key) && has_token(&public) {
        return None;
    }
    Some(if public == value { setting.clone() } else { setting.with_value(&public) })
}

fn has_secret_url(text: &str) -> bool {
    without_logins(text) != text || text.contains("://") && has_token(text)
}

fn without_logins(text: &str) -> String {
    text.split(' ').map(without_login).collect::<Vec<_>>().join(" ")
}

/// Over HTTP the user's name may be the token, and so may the query. Over SSH the name is needed.
fn without_login(word: &str) -> String {
    let (scheme, rest) = word.find("://").map_or(("", word), |at| word.split_at(at + "://".len()));
    let (login, host) = rest.rsplit_once('@').unwrap_or(("", rest));
    // `HEAD:@{u}` has none.
    let has_password = login.split_once(':').is_some_and(|(user, _)| !user.contains('/'))
        && host.starts_with(|c: char| c.is_ascii_alphanumeric());
    let is_token = scheme.ends_with("://") && !scheme.ends_with("ssh://") && !login.contains('/');
    let rest = if has_password || is_token { host } else { rest };
    let rest = if scheme.is_empty() { rest } else { rest.split('?').next().unwrap_or_default() };
    format!("{scheme}{rest}")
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
            ("\tpushurl = https://u:a/b@host/r?access_token=x\n", "\tpushurl = https://host/r\n"),
            ("\tproxy = u:short@host:3128\n", "\tproxy = host:3128\n"),
            ("[core]\n\tsshCommand = sshpass -p x ssh\n[user]\n\tkey = TOKEN\n", ""),
            ("[url \"https://host/TOKEN/\"]\n\tinsteadOf = https://host/\n", ""),
            ("[commit]\n\tgpgSign = false\n", "[commit]\n\tgpgSign = false\n"),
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
