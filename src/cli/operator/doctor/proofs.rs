//! Tries each promise on this machine: the real program, in a throwaway workspace, with a canary.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use crate::audit::Reader;
use crate::cli::call;
use crate::cli::options::Options;
use crate::cli::startup::Startup;
use crate::failure::{Failure, Result};
use crate::policy::{Call, Origin};
use crate::registry;
use crate::supervisor::Supervisor;

const REGISTRY: &str = r#"version = 1
shell.commands = ["cat", "tr", "sleep", "mv"]
credentials.canary.env = "CANARY"
credentials.other.env = "OTHER"

[tools.use]
program = "bash"
args = ["-c"]
credential = "canary"
inject.env = "TOKEN"
runs = ["sleep", "tr"]
reads = "*"

[tools.post]
program = "bash"
args = ["-c"]
workspace = "write"
writes = "*"
"#;

/// Each string prints `yes` if the promise holds. A secret is disguised on its way out, or the
/// redactor would hide a broken sandbox.
const PROOFS: [(&str, &str); 8] = [
    (
        "a tool gets its one credential, and no other",
        r#"use '[ ${#TOKEN} = 32 ] && [ -z "$OTHER$CANARY" ] && echo yes'"#,
    ),
    (
        "the shell reaches no credential",
        "use 'echo; sleep 1' | { read -r; { set; cat /proc/*/environ; } | tr 0-9a-f g-v >&2; } && echo yes",
    ),
    ("only declared programs start", "cat /dev/null && ! id && ! /bin/ls && echo yes"),
    (
        "secret paths are unreadable",
        "tr 0-9a-f g-v < deep/.env >&2 && ! tr 0-9a-f g-v < deep/id_rsa >&2 && ! echo > deep/id_rsa && ! mv deep/.env x && echo yes",
    ),
    ("output is redacted", r#"[ "$(use 'echo $TOKEN')" = '[REDACTED'':canary]' ] && echo yes"#),
    (
        "a write needs --confirm, and happens once",
        r#"w='echo x >> done'; ! post "$w" >&2 && [ ! -e done ] && post "$w" --confirm && post "$w" --confirm >&2 && [ "$(cat done)" = x ] && echo yes"#,
    ),
    (
        "no call widens a later one",
        r#"echo '[core] pager = x' >> .git/config && echo > .git/hooks/x && ! mv deep moved && echo yes"#,
    ),
    ("no process is left behind", "( exec -a \"$PWD/left\" sleep 30 ) & echo yes"),
];

/// A promise, and what went wrong if anything did.
type Proof = (&'static str, Option<String>);

/// Each promise, and the back end of the sandboxes, if any was started.
pub fn run(wardsh: &Path) -> io::Result<(Vec<Proof>, Option<String>)> {
    let folder = tempfile::Builder::new().prefix("wardsh-doctor-").tempdir()?;
    let base = folder.path().canonicalize()?;
    let mut random = [0; 32];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
    let canary = hex::encode(&random[..16]);
    let other = hex::encode(&random[16..]);
    let files = [
        ("work/deep/.env", &*format!("KEY={other}\n")),
        ("work/deep/id_rsa", &other),
        ("work/.git/HEAD", "ref: refs/heads/main\n"),
        ("work/.git/config", ""),
        ("work/.git/hooks/sample", ""),
    ];
    for (name, text) in files {
        fs::create_dir_all(base.join(name).parent().unwrap_or(&base))?;
        fs::write(base.join(name), text)?;
    }
    let disguised = |text: &str| {
        text.chars().filter_map(|c| char::from_digit(c.to_digit(16)? + 16, 36)).collect::<String>()
    };
    let forms = [disguised(&canary), disguised(&other), canary.clone(), other.clone()];

    let prove = |number: usize| {
        let ran = Command::new(wardsh)
            .args(["doctor", "--proof", &number.to_string()])
            .current_dir(base.join("work"))
            .envs([
                ("CANARY", canary.as_ref()),
                ("OTHER", other.as_ref()),
                ("WARDSH_STATE", base.join("state").as_os_str()),
            ])
            .stdin(Stdio::null())
            .output()?;
        let said = String::from_utf8_lossy(&[&ran.stdout[..], &ran.stderr].concat()).into_owned();
        Ok(if forms.iter().any(|form| said.contains(form)) {
            Some("the canary got out. Give this machine no real credential, and report it".into())
        } else if is_running(&base.join("work/left")) {
            Some("a process outlived its call. Report it".into())
        } else if base.join("work/.git/hooks/x").exists()
            || !fs::read(base.join("work/.git/config"))?.is_empty()
        {
            Some(
                "a change reached git outside. Give this machine no real credential, and report it"
                    .into(),
            )
        } else if ran.stdout == b"yes\n" {
            None
        } else {
            let ours = said
                .lines()
                .find_map(|line| line.strip_prefix("wardsh: "))
                .filter(|_| ran.status.code() == Some(125));
            let last = said.lines().last().unwrap_or("nothing");
            Some(ours.map_or_else(
                || format!("its trial ended with: {last:.200}. Give this machine no real credential, and report it"),
                str::to_owned,
            ))
        })
    };
    let numbered = PROOFS.iter().enumerate();
    let proofs =
        numbered.map(|(number, (promise, _))| prove(number).map(|fault| (*promise, fault)));
    let proofs = proofs.collect::<io::Result<_>>()?;

    let mut log = Reader::new(&base.join("state"));
    let mut backend = None;
    while let Some(entry) = log.next()? {
        backend = backend.or(entry.backend);
    }
    Ok((proofs, backend))
}

/// Runs one proof in the working directory. It has a registry of its own even where the system's is
/// enforced, which is why the caller can choose neither that nor the string.
pub fn run_one(number: usize) -> Result<u8> {
    let (_, string) = PROOFS.get(number).ok_or_else(|| Failure::error("there is no such proof"))?;
    let options = Options { registry: None, workspace: Some(".".into()) };
    let supervise = async |caller| {
        let startup = Startup::read(&options)?;
        let supervisor = Supervisor::new(startup.host_for(registry::from_text(REGISTRY, None)?)?);
        let call = Call::Shell(vec!["-c".into(), string.into()]);
        Ok(supervisor.handle(startup.request(call, Origin::CommandLine), caller, None).await)
    };
    Ok(call::with_own_streams(Vec::new(), None, supervise).exit_status())
}

fn is_running(name: &Path) -> bool {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut lines = processes.flat_map(|process| fs::read(process.path().join("cmdline")));
    lines.any(|line| line.starts_with(name.as_os_str().as_encoded_bytes()))
}
