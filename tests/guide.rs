//! The README's session and the two guides work as they are written.

use std::collections::BTreeMap;

use regex::Regex;
use toml_edit::{DocumentMut, Item, Table};

use crate::docs::blocks;
use crate::rig::*;
use crate::servers::github::GitHub;
use crate::servers::postgres::Postgres;
use crate::servers::web::Web;

/// In `shown`, `…` stands for any text.
#[track_caller]
fn assert_shows(output: &str, shown: &str, command: &str) {
    let pattern = regex::escape(shown.trim_end()).replace('…', ".*");
    let fits = Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(output.trim_end());
    assert!(fits, "{command}\nwanted: {shown}\ngot: {output}");
}

fn merge(into: &mut Table, added: &Table) {
    for (key, item) in added {
        match (into.get_mut(key), item) {
            (Some(Item::Table(old)), Item::Table(new)) => merge(old, new),
            _ => into[key] = item.clone(),
        }
    }
}

/// Does what a page says.
struct Reader<'a> {
    rig: &'a Rig,
    /// Bash code that comes before each command.
    profile: String,
    /// The page's texts, and what the reader writes in their place.
    own_names: BTreeMap<&'static str, String>,
}

impl Reader<'_> {
    fn type_in(&mut self, string: &str) -> Ran {
        let ran = self.rig.outside(&format!(
            "exec 2>&1; {}; set -e; {}",
            self.profile,
            self.adapted(string)
        ));
        if let Some(found) = Regex::new(r#""id":"(\w+)""#).unwrap().captures(&ran.out) {
            self.own_names.insert("3f9c1a7e", found[1].to_owned());
        }
        ran
    }

    fn adapted(&self, text: &str) -> String {
        self.own_names.iter().fold(text.to_owned(), |text, (name, own)| text.replace(name, own))
    }

    /// Returns the number of commands whose output it has compared.
    fn follow(&mut self, page: &str) -> usize {
        let mut commands = 0;
        for (label, text) in blocks(page) {
            match label.split_once(" ~") {
                Some(("toml", file)) => {
                    let file = format!("../home{file}");
                    let old = std::fs::read_to_string(self.rig.workspace.join(&file));
                    let mut registry: DocumentMut = old.unwrap_or_default().parse().unwrap();
                    merge(&mut registry, &self.adapted(text).parse::<DocumentMut>().unwrap());
                    self.rig.write(&file, registry.to_string());
                    self.type_in("wardsh check").ok();
                }
                Some((_, file)) => drop(self.rig.write(&format!("../home{file}"), text)),
                None if label == "sh" => drop(self.type_in(text).ok()),
                None => {
                    for step in format!("\n{text}").split("\n$ ").skip(1) {
                        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                        let output = self.type_in(command).out;
                        assert_shows(&output, &self.adapted(shown), command);
                        commands += 1;
                    }
                }
            }
        }
        commands
    }
}

#[test]
fn the_readme_shows_what_the_demo_prints() {
    let demo = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/demo");
    let rig = Rig::new();
    let output = Ran::of(rig.program(demo).env("WARDSH_BIN", bin_folder())).ok();
    let session = blocks(include_str!("../README.md")).find(|(label, _)| *label == "console");
    assert_shows(&output, session.unwrap().1, demo);
}

#[test]
fn the_page_on_integrations_leads_from_nothing_to_two() {
    let rig = Rig::under("/var/tmp");
    let profile = format!("PATH={}:$PATH", bin_folder().display());
    let mut reader = Reader { rig: &rig, profile, own_names: BTreeMap::new() };
    assert_eq!(reader.follow(include_str!("../docs/integrations.md")), 9);
}

/// A project in `~/shop` whose test calls the API at `host`, and a user with a key for SSH.
fn make_shop(rig: &Rig, host: &str) {
    let test = format!(
        "const key = require('fs').readFileSync('.env', 'utf8').match(/PAYMENT_KEY=(.*)/)[1]
         fetch('http://{host}/echo', {{ headers: {{ authorization: `Bearer ${{key}}` }} }})"
    );
    rig.write("../home/shop/test.js", test);
    rig.write("../home/shop/package.json", r#"{"scripts": {"test": "node test.js"}}"#);
    rig.write("../home/shop/.env", format!("PAYMENT_KEY={}\n", rig.canary));
    rig.write("../home/.ssh/id_ed25519", random());
    rig.outside("cd ~/shop && git init -q && git commit -q --allow-empty -m start").ok();
}

#[test]
fn the_guide_leads_from_nothing_through_the_common_jobs() {
    let rig = Rig::under("/var/tmp");
    let (github, database) = (GitHub::start(2), Postgres::shared());
    let (mirror, payments) = (Web::mirror(&rig), Web::plain(&rig));
    make_shop(&rig, &payments.host());
    database.sql("CREATE TABLE orders AS SELECT generate_series(1, 3) AS id");
    rig.write("../home/.config/wardsh/shop-password", database.password());
    rig.write("../home/.npmrc", format!("registry=https://{}/npm/\n", mirror.host()));
    // `harnesses.rs` runs the real one.
    let claude = rig.script("../bin/claude", "#!/bin/sh\nwardsh -c 'echo worked > by-the-agent'\n");

    let folders =
        [bin_folder().join("wardsh"), claude, installed("node"), installed("mcp-server-git")];
    let path = std::env::join_paths(folders.map(|program| program.with_file_name(""))).unwrap();
    let profile = format!(
        "cd ~/shop; export PATH={}:$PATH SSL_CERT_FILE={}/ca.pem GH_TOKEN={} GITHUB_API_URL={} LEDGER_URL={}?sslmode=disable",
        path.display(),
        rig.base.display(),
        github.token,
        github.url,
        database.url()
    );
    // The machine's real hosts are not tried, and GitHub's is the fake's.
    let init = format!(
        "wardsh init --offline; sed -i '/^preset = \"github\"/a network = [\"{}\"]' ~/.config/wardsh/tools.toml",
        github.url.split('/').nth(2).unwrap()
    );
    let own_names = BTreeMap::from([
        ("wardsh init", init),
        ("db.internal:5432", format!("127.0.0.1:{}", database.port())),
        ("shop_production", database.url().rsplit('/').next().unwrap().to_owned()),
        ("api.payments.example", payments.host()),
    ]);
    let mut reader = Reader { rig: &rig, profile, own_names };
    assert_eq!(reader.follow(include_str!("../docs/guide.md")), 15);

    assert_eq!(rig.read("../home/shop/by-the-agent"), "worked\n");
    assert_eq!(github.comments().len(), 2);
    assert_eq!(database.sql("SELECT count(*) FROM orders"), "2\n");
    assert_eq!(payments.requests()[0]["login"], format!("Bearer {}", rig.canary));
}
