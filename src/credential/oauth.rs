//! A harness's OAuth login, whose tokens change while the harness runs.
//!
//! The login's file is the only place that has them. The harness gets a twin of it, and the gateway
//! reads it for each request. So a harness that runs outside at the same time can renew them too.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use regex::Regex;
use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use serde_json::Value as Json;

use super::fields::without_bom;
use super::value::{MAX_BYTES, Value};
use crate::policy::OAuthLogin;

/// Every placeholder ends in this. It need not be hard to guess, since only the harness's own
/// gateway swaps it.
pub const MARK: &str = "wardsh-placeholder-for-a-login";

/// What a harness reads in a token: the claims of a JSON web token, or a vendor's prefix.
static PUBLIC_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^(eyJ[\w-]+\.[\w-]+\.|sk-ant-[a-z]{3}\d\d-)").expect("valid")
});

#[derive(Clone, Copy, PartialEq)]
pub enum TokenKind {
    Access,
    Refresh,
    Identity,
}

impl TokenKind {
    pub const ALL: [Self; 3] = [Self::Access, Self::Refresh, Self::Identity];

    fn of(key: &str) -> Option<Self> {
        match key {
            "access_token" | "accessToken" => Some(Self::Access),
            "refresh_token" | "refreshToken" => Some(Self::Refresh),
            "id_token" | "idToken" => Some(Self::Identity),
            _ => None,
        }
    }

    /// `tokens` is an object of a login's file, or a token endpoint's reply.
    fn find(self, tokens: &Json) -> Option<&str> {
        let (_, token) = tokens.as_object()?.iter().find(|(key, _)| Self::of(key) == Some(self))?;
        token.as_str().filter(|token| !token.is_empty())
    }
}

/// Puts a placeholder in the place of each token of the object `tokens`.
pub fn hide(tokens: &mut Json) {
    for (key, value) in tokens.as_object_mut().into_iter().flatten() {
        if let Some(token) = value.as_str().filter(|token| !token.is_empty())
            && TokenKind::of(key).is_some()
        {
            let start = PUBLIC_START.find(token).map_or("", |found| found.as_str());
            *value = format!("{start}{MARK}").into();
        }
    }
}

/// The token that the file has now.
pub fn token(login: &OAuthLogin, kind: TokenKind) -> Option<Value> {
    let contents = LockedFile::open(login, OFlags::RDONLY).ok()?.contents;
    Some(Value::new(kind.find(contents.pointer(&login.tokens)?)?.into()))
}

/// False only if the file can be read, and has none.
pub fn may_have_tokens(login: &OAuthLogin) -> bool {
    twin(login).map_or(true, |twin| twin.to_string().contains(MARK))
}

/// What the harness reads in the place of the file.
pub fn twin(login: &OAuthLogin) -> io::Result<Json> {
    let mut contents = LockedFile::open(login, OFlags::RDONLY)?.contents;
    contents.pointer_mut(&login.tokens).into_iter().for_each(hide);
    Ok(contents)
}

/// A refresh token may work only once, so none is spent unless the new one can be saved.
pub fn check_writable(login: &OAuthLogin) -> io::Result<()> {
    LockedFile::open(login, OFlags::RDWR).map(drop)
}

/// Saves the tokens of a token endpoint's `reply`.
pub fn renew(login: &OAuthLogin, reply: &Json) -> io::Result<()> {
    let mut file = LockedFile::open(login, OFlags::RDWR)?;
    let tokens = file.contents.pointer_mut(&login.tokens).and_then(Json::as_object_mut);
    for (key, value) in tokens.into_iter().flatten() {
        if let Some(new) = TokenKind::of(key).and_then(|kind| kind.find(reply)) {
            *value = new.into();
        }
    }
    file.save()
}

/// Makes the same change to the file that the harness has made to its twin, from `old` to `new`.
pub fn carry_over(login: &OAuthLogin, old: &Json, new: &Json) -> io::Result<()> {
    let mut file = LockedFile::open(login, OFlags::RDWR)?;
    merge(&mut file.contents, old, new);
    file.save()
}

/// No placeholder reaches `real`. A token leaves its place there only for another, since the one
/// that the harness gives up may have been renewed outside meanwhile.
fn merge(real: &mut Json, old: &Json, new: &Json) {
    let has_token = |json: &Json| json.to_string().contains(MARK);
    if let (Json::Object(real), Json::Object(old), Json::Object(new)) = (&mut *real, old, new) {
        real.retain(|key, _| new.contains_key(key) || old.get(key).is_none_or(has_token));
        for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
            match real.get_mut(key) {
                Some(real) => merge(real, old.get(key).unwrap_or(&Json::Null), value),
                None if has_token(value) => {}
                None => drop(real.insert(key.clone(), value.clone())),
            }
        }
        return;
    }
    let is_new_token = old.is_string() && new.as_str().is_some_and(|token| !token.is_empty());
    if !has_token(new) && (is_new_token || !has_token(old)) {
        *real = new.clone();
    }
}

struct LockedFile {
    file: Lock,
    contents: Json,
}

struct Lock(File);

impl LockedFile {
    fn open(login: &OAuthLogin, access: OFlags) -> io::Result<Self> {
        let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = Lock(rustix::fs::open(&login.file, flags, Mode::empty())?.into());
        flock(&file.0, FlockOperation::LockExclusive)?;
        let mut text = Value::new(Vec::new());
        (&file.0).take(MAX_BYTES as u64).read_to_end(text.expose_mut())?;
        // The parser's error could quote a token.
        let contents = serde_json::from_slice(without_bom(text.expose()));
        Ok(Self { file, contents: contents.map_err(|_| io::Error::other("it is not JSON"))? })
    }

    /// In place, because a sandbox's protection goes by the inode. One write covers the old text,
    /// so that the file is valid JSON at any moment.
    fn save(self) -> io::Result<()> {
        let file = &self.file.0;
        let mut text = Value::new(serde_json::to_vec(&self.contents)?);
        let length = text.expose().len();
        if length > MAX_BYTES {
            return Err(io::Error::other("it would be over 1 MiB"));
        }
        text.expose_mut().resize(length.max(file.metadata()?.len() as usize), b' ');
        file.write_all_at(text.expose(), 0)?;
        file.set_len(length as u64)?;
        file.sync_all()
    }
}

impl Drop for Lock {
    /// A fork may share the descriptor, so closing it might not end the lock.
    fn drop(&mut self) {
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_placeholder_keeps_only_what_is_public() {
        for (token, kept) in [
            ("eyJa.claims.signature", "eyJa.claims."),
            ("sk-ant-oat01-a-b", "sk-ant-oat01-"),
            ("a.b.c", ""),
        ] {
            let mut tokens = json!({ "accessToken": token, "scope": token, "id_token": "" });
            hide(&mut tokens);
            let hidden = format!("{kept}{MARK}");
            assert_eq!(tokens, json!({ "accessToken": hidden, "scope": token, "id_token": "" }));
        }
    }

    #[test]
    fn only_the_harnesss_own_changes_are_merged_and_no_token_moves() {
        let old = json!({ "login": { "token": MARK, "ends": 1 }, "other": 1 });
        let real = json!({ "login": { "token": "real", "ends": 1 }, "other": 2 });
        for (new, expected) in [
            (
                json!({ "login": { "token": format!("new.{MARK}"), "ends": 3 }, "other": 1 }),
                json!({ "login": { "token": "real", "ends": 3 }, "other": 2 }),
            ),
            (
                json!({ "login": { "token": "another", "ends": 1 } }),
                json!({ "login": { "token": "another", "ends": 1 } }),
            ),
            (
                json!({ "login": { "token": MARK, "ends": 1 }, "other": { "shown": MARK } }),
                real.clone(),
            ),
            (json!({ "login": { "token": "", "ends": 1, "id": MARK }, "other": 1 }), real.clone()),
            (json!({ "login": null, "other": 1 }), real.clone()),
            (json!({ "login": "text", "other": 1 }), real.clone()),
            (json!({ "other": 1 }), real.clone()),
        ] {
            let mut merged = real.clone();
            merge(&mut merged, &old, &new);
            assert_eq!(merged, expected);
        }
    }
}
