//! Says whether a setting's name is that of a secret.

/// A name with one of these words has a secret for its value, however that looks.
const WORDS: &str = "cred credential creds key mnemonic otp pat pepper phrase pin psk pw salt";
/// So has one with a word that ends in one of these.
const ENDINGS: &str = "accesskey apikey authkey masterkey pass passcode passphrase passwd password privatekey pwd \
    secret secretkey signingkey token";
/// These count only at the end of a name, and not in `AUTH_STRATEGY` or `COOKIE_SAMESITE`.
const LAST_WORDS: &str = "auth authorization cookie private seed signature";
/// A later word of these makes it a setting about a secret, as in `TOKEN_TTL_MS`.
const ATTRIBUTES: &str = "age algorithm byte count day dir domain driver enabled endpoint expiration expire expiry file \
    header host hour issuer len length lifetime limit max method min minute mode ms name path port prefix provider \
    round second size timeout ttl type uri url version";
const HARMLESS: [&str; 3] = ["bypass", "compass", "tokens"];

pub fn is_secret_name(name: &str) -> bool {
    let runs = name.as_bytes().chunk_by(|before, after| {
        before.is_ascii_alphabetic() && after.is_ascii_lowercase()
            || before.is_ascii_uppercase() && after.is_ascii_uppercase()
    });
    let runs = runs.filter(|run| run[0].is_ascii_alphabetic());
    let words: Vec<_> = runs.map(|run| String::from_utf8_lossy(run).to_lowercase()).collect();
    let is_secret = |word: &String| {
        let has_ending = spellings(word)
            .any(|word| ENDINGS.split_whitespace().any(|ending| word.ends_with(ending)));
        (is_in(WORDS, word) || has_ending) && !HARMLESS.contains(&&**word)
    };
    match words.iter().rposition(is_secret) {
        Some(at) => !words[at + 1..].iter().any(|word| is_in(ATTRIBUTES, word)),
        None => words.last().is_some_and(|word| is_in(LAST_WORDS, word)),
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| spellings(word).any(|word| word == listed))
}

/// As it is, and in the singular.
fn spellings(word: &str) -> impl Iterator<Item = &str> {
    [word].into_iter().chain(word.strip_suffix('s'))
}
