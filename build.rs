//! Has the linker lay the program out for a start with few page faults: the functions that a start
//! runs side by side, and the table of relocations packed.

use std::io::Result;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const ORDER: &str = "packaging/function-order.ld";
const PACKED: &str = "-Wl,-z,pack-relative-relocs";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={ORDER}");
    if variable("PROFILE") != "release" {
        return Ok(());
    }
    // When a checkout is moved, cargo corrects the paths into this folder, and no others.
    let copy = Path::new(&variable("OUT_DIR")).join("order.ld");
    fs::copy(ORDER, &copy)?;
    let option = format!("-T{}", copy.display());
    if links_with(&option)? {
        println!("cargo::rustc-link-arg-bin=wardsh={option}");
    } else {
        println!("cargo::warning=this linker does not take {ORDER}, so wardsh will start slower");
    }
    // A linker may write that table for a glibc before 2.36, which then cannot load the program.
    if variable("HOST") == variable("TARGET") && links_with(PACKED)? && linked_program_runs() {
        println!("cargo::rustc-link-arg-bin=wardsh={PACKED}");
    }
    Ok(())
}

/// lld and GNU ld can add to their own layout. gold and mold cannot.
fn links_with(option: &str) -> Result<bool> {
    let source = Path::new(&variable("OUT_DIR")).join("empty.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).args(["--out-dir", &variable("OUT_DIR"), "--target", &variable("TARGET")]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    Ok(rustc.arg(format!("-Clink-arg={option}")).output()?.status.success())
}

fn linked_program_runs() -> bool {
    let program = Path::new(&variable("OUT_DIR")).join("empty");
    Command::new(program).output().is_ok_and(|ran| ran.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
