fn main() -> std::process::ExitCode {
    wardsh::cli::main().into()
}
