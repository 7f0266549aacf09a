//! Which files are sensitive: programs need to read them, but no transcript should show them.
//!
//! Only names count here, so that a large workspace is not read. The redactor decides what in such
//! a file is secret, and the [`Hint`] tells it how much the name has proved already.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use crate::redact::Hint;

pub const NAMES: &str = include_str!("../data/sensitive-names.txt");
const FOLDER_LEVELS: usize = 3;

/// For each role, its words in order.
static WORDS: LazyLock<HashMap<&str, Vec<&[u8]>>> = LazyLock::new(|| {
    let mut roles: HashMap<_, Vec<_>> = HashMap::new();
    let lines = NAMES.lines().filter(|line| !line.starts_with('#'));
    for (role, words) in lines.filter_map(|line| line.split_once(' ')) {
        roles.entry(role).or_default().extend(words.split(' ').map(str::as_bytes));
    }
    roles.values_mut().for_each(|words| words.sort_unstable());
    roles
});

/// `word` is in lower case.
fn is(role: &str, word: &[u8]) -> bool {
    WORDS.get(role).is_some_and(|words| words.binary_search(&word).is_ok())
}

/// What the names of the folders above a file say about it.
#[derive(Clone, Copy)]
pub struct Folder {
    hint: Option<Hint>,
    has_translations: bool,
    /// A submodule or a worktree may be called `secrets`, and its commit ids look random.
    is_gits_own: bool,
}

impl Folder {
    /// Only the folders below `root` count, so that a workspace may itself have such a name.
    pub fn new(folder: &Path, root: &Path) -> Self {
        let names = folder.strip_prefix(root).unwrap_or(folder).iter().rev();
        let is_gits_own = folder.iter().any(|name| name == ".git");
        let mut found = Self { hint: None, has_translations: false, is_gits_own };
        for (level, name) in names.take(FOLDER_LEVELS).enumerate() {
            let last = words(name.as_bytes()).pop().unwrap_or_default();
            if is("secret-folder", &last) || level == 0 && is("token-folder", &last) {
                found.hint = Some(Hint::Random);
            } else if level == 0 && is("key-folder", &last) {
                found.hint = Some(Hint::PrivateKey);
            }
            found.has_translations |= is("translations", &name.as_bytes().to_ascii_lowercase());
        }
        found
    }

    /// `None` if the file `name` in this folder is not worth reading.
    pub fn hint(self, name: &[u8]) -> Option<Hint> {
        // The dot of a hidden file starts no extension.
        let dot = memchr::memrchr(b'.', name).filter(|&dot| dot > 0);
        let extension = dot.map(|dot| name[dot + 1..].to_ascii_lowercase()).unwrap_or_default();
        let is_translation = self.has_translations && is("filler", &extension);
        if is("source", &extension) || is_translation || self.is_gits_own {
            return None;
        }
        let words = words(name);
        let last = words.iter().rposition(|word| !is("filler", word));
        let hints = words.iter().enumerate().map(|(at, word)| of_word(word, Some(at) == last));
        let hint = hints.max().flatten().max(self.hint)?;
        // `example.com.key` is named after a host.
        let is_public = |(at, word): (usize, &Vec<u8>)| {
            is("public", word) && words.get(at + 1).is_none_or(|next| next != b"com")
        };
        Some(if words.iter().enumerate().any(is_public) { Hint::PrivateKey } else { hint })
    }
}

fn of_word(word: &[u8], is_last: bool) -> Option<Hint> {
    let roles = [
        ("password", if is_last { Hint::Password } else { Hint::Token }),
        ("token", Hint::Token),
        ("key", if is_last { Hint::Token } else { Hint::Random }),
        ("random", Hint::Random),
        ("settings", Hint::Settings),
        ("private-key", Hint::PrivateKey),
    ];
    roles.into_iter().find(|(role, _)| is(role, word)).map(|(_, hint)| hint)
}

/// The words of `accessKeys2.csv`, in lower case.
fn words(name: &[u8]) -> Vec<Vec<u8>> {
    let runs = name.chunk_by(|before, after| {
        before.is_ascii_alphabetic() && after.is_ascii_lowercase()
            || before.is_ascii_uppercase() && after.is_ascii_uppercase()
    });
    runs.filter(|run| run[0].is_ascii_alphabetic()).map(<[u8]>::to_ascii_lowercase).collect()
}

/// Whether a covered file's name says that it holds settings in the dotenv format.
pub fn is_dotenv(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_bytes();
    let in_envs = file.ancestors().skip(1).take(2).any(|folder| folder.ends_with(".envs"));
    in_envs
        || words(name).iter().any(|word| [&b"env"[..], b"vars", b"flaskenv"].contains(&&word[..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_says_how_much_of_its_file_may_be_secret() {
        let cases = [
            (".vault_pass", Some(Hint::Password)),
            ("secrets/dbPassword.prod.txt", Some(Hint::Password)),
            ("password_reset_subject.txt", Some(Hint::Token)),
            ("config/master.key", Some(Hint::Token)),
            ("example.com.key.bak", Some(Hint::Token)),
            ("GITHUB_TOKEN", Some(Hint::Token)),
            ("ada_accessKeys (1).csv", Some(Hint::Random)),
            ("ops/.secrets/prod/stripe", Some(Hint::Random)),
            (".npmrc", Some(Hint::Settings)),
            ("id_deploy", Some(Hint::PrivateKey)),
            ("certs/web", Some(Hint::PrivateKey)),
            ("keys/signer.pub", Some(Hint::PrivateKey)),
            ("master.key.example", Some(Hint::PrivateKey)),
            ("cache-key.txt", Some(Hint::PrivateKey)),
            ("src/secrets/token.rs", None),
            ("config/credentials.yml.enc", None),
            ("locales/de/auth.json", None),
            (".git/modules/secrets/HEAD", None),
            ("monkey.txt", None),
            ("tokenizer.json", None),
        ];
        let root = Path::new("/secrets");
        for (path, expected) in cases {
            let path = root.join(path);
            let folder = Folder::new(path.parent().unwrap(), root);
            assert_eq!(folder.hint(path.file_name().unwrap().as_bytes()), expected, "{path:?}");
        }
    }
}
