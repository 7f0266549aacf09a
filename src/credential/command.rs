//! Runs a credential's command, or the notifier. It runs outside any sandbox, as the operator.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::{MAX_BYTES, Value};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Its stderr is dropped, because vaults print what they could not parse.
pub async fn output(
    program: &Path,
    args: &[String],
    path: &OsStr,
    timeout: Option<Duration>,
    prepare: impl FnOnce(&mut Command),
) -> Result<Value, String> {
    let name = program.display();
    let failed = |cause: std::io::Error| format!("cannot run {name}: {cause}");
    // The keeper leads a process group and kills it when its stdin closes: when we are done, or dead.
    let mut keeper = Command::new("/bin/sh");
    keeper.args(["-c", "read _; kill -KILL 0"]).env_clear().current_dir("/").process_group(0);
    let mut keeper = keeper
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map_err(failed)?;
    let group = keeper.id().ok_or("its keeper ended early")? as i32;

    let mut command = Command::new(program);
    command.args(args).env("PATH", path).current_dir("/").process_group(group);
    prepare(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut child = command.spawn().map_err(failed)?;
    let mut stdout = child.stdout.take().ok_or("it has no output")?.take(MAX_BYTES as u64 + 1);
    let mut text = Value::new(Vec::with_capacity(16 << 10));
    let finish = async {
        // Not until the end of the output: an agent that the command started may hold the pipe.
        let status = loop {
            tokio::select! {
                biased;
                read = stdout.read_buf(&mut *text.0) => if read? == 0 {
                    if stdout.limit() == 0 { return Ok(None) }
                    break child.wait().await?;
                },
                status = child.wait() => break status?,
            }
        };
        while rustix::io::ioctl_fionread(stdout.get_ref())? > 0
            && stdout.read_buf(&mut *text.0).await? > 0
        {}
        Ok(Some(status))
    };
    let limit = timeout.unwrap_or(DEFAULT_TIMEOUT);
    let finished = tokio::time::timeout(limit, finish).await;
    let _ = keeper.wait().await;
    let _ = child.kill().await;
    match finished {
        Err(_) => {
            Err(format!("{name} gave no answer within {}", humantime::format_duration(limit)))
        }
        Ok(Err(cause)) => Err(failed(cause)),
        Ok(Ok(Some(status))) if !status.success() => {
            Err(format!("{name} failed ({status}), and its messages are not shown"))
        }
        Ok(Ok(_)) => Ok(text),
    }
}
