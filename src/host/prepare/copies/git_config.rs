//! A file of git's configuration. The copy has no token, and only harmless settings leave it.

use std::collections::BTreeSet;
use std::io;

use super::store::Store;
use crate::host::git::edit::{self, Changes, Name};
use crate::host::git::harmless::Repository;
use crate::host::git::without_tokens::without_tokens;
use crate::host::notice::Notice;
use crate::host::substitute::BASE;

/// The record of the remotes that the agent has added.
const ADDED: &str = "added-remotes";

pub fn sync(store: &Store, is_repositorys: bool) -> io::Result<Vec<Notice>> {
    let real = store.read_real()?;
    let mut shown = without_tokens(&real)?;
    let Some(base) = store.read_record(BASE) else {
        store.write_copy(&shown)?;
        store.write_record(BASE, &shown)?;
        return Ok(Vec::new());
    };
    let copy = store.read_copy().unwrap_or(base.clone());
    if copy == base && shown == base {
        return Ok(Vec::new());
    }

    let settings = edit::by_name(&real)?;
    let checkout = store
        .substitute
        .path
        .ancestors()
        .nth(2)
        .filter(|checkout| *checkout == store.workspace.root);
    let mut added_remotes: BTreeSet<Vec<u8>> =
        postcard::from_bytes(&store.read_record(ADDED).unwrap_or_default()).unwrap_or_default();
    let repository = Repository {
        workspace: store.workspace,
        checkout,
        settings: &settings,
        added_remotes: &added_remotes,
    };
    let persons = edit::changes(&base, &shown)?;
    if repository.harmless(&persons).len() < persons.len() {
        store.note_persons_change();
    }
    // git in the sandbox says what is wrong with a copy that it cannot parse.
    let mut private = edit::changes(&base, &copy).unwrap_or_default();
    private.retain(|name, _| !persons.contains_key(name));

    // git never unsets this one, so the copy has been overwritten, or is half written.
    let version = ("core".into(), None, "repositoryformatversion".into());
    let is_whole = !private.get(&version).is_some_and(Vec::is_empty);
    let mut harmless =
        if is_repositorys && is_whole { repository.harmless(&private) } else { Changes::new() };
    // A value whose token was taken out must not be lost.
    let visible = edit::by_name(&shown)?;
    harmless.retain(|name, _| settings.get(name) == visible.get(name));
    if !harmless.is_empty() {
        let new = edit::apply(&real, &harmless)?;
        store.write_real(&new)?;
        let is_new_url =
            |name: &&Name| name.0 == "remote" && name.2 == "url" && !settings.contains_key(name);
        added_remotes
            .extend(harmless.keys().filter(is_new_url).filter_map(|(_, remote, _)| remote.clone()));
        store.write_record(
            ADDED,
            &postcard::to_allocvec(&added_remotes).map_err(io::Error::other)?,
        )?;
        private.retain(|name, _| !harmless.contains_key(name));
        shown = without_tokens(&new)?;
    }

    if !persons.is_empty() {
        store.write_copy(&edit::apply(&shown, &private)?)?;
    }
    if shown != base {
        store.write_record(BASE, &shown)?;
    }
    tell(store, &private)
}

/// Makes the changes by which `text` differs from the base in the copy.
pub fn take_from_tool(store: &Store, text: &[u8]) -> io::Result<()> {
    let changes = edit::changes(&store.read_record(BASE).unwrap_or_default(), text)?;
    store.write_copy(&edit::apply(&store.read_copy()?, &changes)?)
}

/// Names each private setting that the agent has not yet heard of.
fn tell(store: &Store, private: &Changes) -> io::Result<Vec<Notice>> {
    const RECORD: &str = "told";
    let line = |(name, settings)| format!("{name:?} {settings:?}\n");
    let told = String::from_utf8(store.read_record(RECORD).unwrap_or_default()).unwrap_or_default();
    let all: String = private.iter().map(line).collect();
    if all == told {
        return Ok(Vec::new());
    }
    store.write_record(RECORD, all.as_bytes())?;
    let told: BTreeSet<_> = told.split_inclusive('\n').collect();
    let news = private.iter().filter(|change| !told.contains(&*line(*change)));
    Ok(news.map(|(name, _)| Notice::Private(edit::spell(name))).collect())
}
