//! `wardsh -i`: a redacted shell on a terminal.

use rustix::termios::{Winsize, tcgetattr, tcsetwinsize};

use crate::clients::Terminal;
use crate::rig::*;

fn start(rig: &Rig) -> Terminal {
    let mut terminal =
        Terminal::start(rig.program("setsid").args(["--ctty", wardsh(), "--norc", "-i"]));
    terminal.ask("PS1=ready$((1))'> '\n", "ready1> ");
    terminal
}

#[test]
fn it_has_a_prompt_job_control_and_a_size_and_puts_the_terminal_back() {
    let rig = Rig::new();
    let mut terminal = start(&rig);
    terminal.ask("perl -e '$| = 1; print 1+1, q{up}; sleep 100'\n", "2up");
    terminal.ask("\x1a", "Stopped");
    terminal.ask("kill -9 %1; perl -e '$| = 1; print 1+2, q{up}; sleep 100'\n", "3up");
    terminal.ask("\x03", "ready1> ");
    tcsetwinsize(&terminal.master, Winsize { ws_row: 33, ws_col: 111, ws_xpixel: 0, ws_ypixel: 0 })
        .unwrap();
    terminal.ask(
        "until [ \"$(stty size)\" = '33 111' ]; do sleep 0.05; done; echo sized$?\n",
        "sized0",
    );
    terminal.ask("exit 4\n", "exit");
    assert_eq!(terminal.child.wait().unwrap().code(), Some(4));
    assert!(
        tcgetattr(&terminal.master)
            .unwrap()
            .local_modes
            .contains(rustix::termios::LocalModes::ECHO)
    );
}

#[test]
fn it_keeps_the_promises() {
    let (rig, secret) = (Rig::with_post(""), random());
    rig.write(".env", format!("API_KEY={secret}\n"));
    rig.write("log", format!("saw {secret}\n"));
    let mut terminal = start(&rig);
    terminal.ask("probe 'echo $TOKEN'\n", "[REDACTED:main]");
    terminal.ask("cat log\n", "saw [REDACTED:");
    terminal.ask("rev < .env\n", "=YEK_IPA");
    terminal.ask("env\n", "wardsh: refused");
    terminal.ask("post x\n", "dry-run");
    terminal.ask("post x --confirm; echo done$?\n", "done0");
    assert_eq!(rig.effects(), ["x"]);
    assert!(
        [&secret, &reversed(&secret), &rig.canary]
            .iter()
            .all(|secret| !terminal.shown.contains(*secret))
    );
}
