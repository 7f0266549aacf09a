//! Runs a credential's command, or the notifier. It runs outside any sandbox, as the operator.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::value::{MAX_BYTES, Value};
use crate::policy::trusted;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Room for nearly any credential, so that the buffer seldom has to grow.
const INITIAL_CAPACITY: usize = 16 << 10;

/// The command's stdout. If that is too large for a credential, it is cut at one byte too many.
/// Its stderr is dropped, because vaults print what they could not parse.
///
/// `prepare` may change what it is started with.
pub async fn output(
    trusted::Command { program, args, path }: &trusted::Command,
    timeout: Option<Duration>,
    prepare: impl FnOnce(&mut Command),
) -> Result<Value, String> {
    let name = program.display();
    let cannot_run = |cause: io::Error| format!("cannot run {name}: {cause}");
    let (mut watchdog, group) = spawn_watchdog().map_err(cannot_run)?;

    let mut command = Command::new(program);
    command.args(args).env("PATH", path).current_dir("/").process_group(group);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    prepare(&mut command);
    let mut child = command.spawn().map_err(cannot_run)?;

    let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
    let mut text = Value::new(Vec::with_capacity(INITIAL_CAPACITY));
    let ended = tokio::time::timeout(timeout, read_until_exit(&mut child, &mut text)).await;
    // Waiting closes the watchdog's stdin, which ends all that the command left running.
    let _ = watchdog.wait().await;
    let _ = child.kill().await;

    let Ok(status) = ended else {
        return Err(format!(
            "{name} gave no answer within {}",
            humantime::format_duration(timeout)
        ));
    };
    match status.map_err(cannot_run)? {
        Some(status) if !status.success() => {
            Err(format!("{name} failed ({status}), and its messages are not shown"))
        }
        _ => Ok(text),
    }
}

/// Starts the leader of a new process group, and returns it with the group's id. It kills the whole
/// group when its stdin closes, which also happens if wardsh dies.
fn spawn_watchdog() -> io::Result<(Child, i32)> {
    let watchdog = Command::new("/bin/sh")
        .args(["-c", "read _; kill -KILL 0"])
        .env_clear()
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let group = watchdog.id().ok_or_else(|| io::Error::other("its watchdog ended early"))?;
    Ok((watchdog, group as i32))
}

/// Reads the child's stdout into `text`. Returns its status, or `None` if it printed too much.
///
/// This does not wait for the end of the output. The command may have started a daemon, such as
/// gpg-agent, that keeps the pipe open.
async fn read_until_exit(child: &mut Child, text: &mut Value) -> io::Result<Option<ExitStatus>> {
    let stdout = child.stdout.take().ok_or_else(|| io::Error::other("it has no output"))?;
    let mut stdout = stdout.take(MAX_BYTES as u64 + 1);
    let status = loop {
        let length = tokio::select! {
            biased;
            length = stdout.read_buf(text.expose_mut()) => length?,
            status = child.wait() => break status?,
        };
        if length == 0 && stdout.limit() == 0 {
            return Ok(None);
        }
        if length == 0 {
            break child.wait().await?;
        }
    };
    // Take what is still in the pipe.
    while rustix::io::ioctl_fionread(stdout.get_ref())? > 0 {
        if stdout.read_buf(text.expose_mut()).await? == 0 {
            break;
        }
    }
    Ok(Some(status))
}
