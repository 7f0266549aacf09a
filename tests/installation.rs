//! What comes with an installation. `scripts/test-install` tests the ways to install.

use crate::rig::*;

#[test]
fn it_has_a_version_and_help_whose_examples_are_commands() {
    let rig = Rig::new();
    assert_eq!(rig.call(&["--version"]).ok(), concat!("wardsh ", env!("CARGO_PKG_VERSION"), "\n"));
    for command in ["", "init", "check", "approve", "ledger", "man"] {
        let help = rig.outside(&format!("{} {command} --help", wardsh())).ok();
        let after_heading = help.split_once("Examples:\n").unwrap().1.lines();
        let examples: Vec<_> = after_heading.take_while(|line| !line.is_empty()).collect();
        assert!(!examples.is_empty(), "{help}");
        // The control: a command line that does not parse points to the help.
        rig.outside(&format!("{} {command} --no-such-option", wardsh())).shows("--help");
        for example in examples {
            let words = example.trim().split("  ").next().unwrap().strip_prefix("wardsh ").unwrap();
            let ran = rig.outside(&format!("{} {words}", wardsh()));
            assert!(!ran.err.contains("--help"), "{example}: {ran:?}");
            assert!(ran.code == 0 || ran.err.contains("wardsh: "), "{example}: {ran:?}");
        }
    }
}

#[test]
fn bash_completes_commands_and_their_options() {
    let rig = Rig::new();
    rig.write("completions", rig.call(&["completions", "bash"]).ok());
    let complete = |words: &str| {
        rig.outside(&format!(
            "source completions; COMP_WORDS=(wardsh {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _wardsh wardsh ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        ))
        .ok()
    };
    assert_eq!([complete("appr"), complete("approve --de")], ["approve\n", "--deny\n"]);
    for shell in ["zsh", "fish"] {
        assert!(rig.call(&["completions", shell]).ok().contains("deny"));
    }
}

#[test]
fn man_reads_the_manual_pages() {
    let rig = Rig::new();
    rig.write("page", rig.call(&["man"]).ok());
    assert!(rig.outside("man -l page").ok().contains("wardsh-approve(1)"));
    rig.call(&["man", "manual/man1"]).ok();
    assert!(rig.outside("man -M manual wardsh-approve").ok().contains("--deny"));
}
