//! The `spikelet` command.

use std::process::ExitCode;

fn main() -> std::io::Result<ExitCode> {
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // Without a desktop, Mesa's device selection prints errors that mean nothing here.
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    let (program, arguments) = (vec![std::env::current_exe()?.into()], std::env::args_os().skip(1).collect());
    Ok(spikelet::cli::Invocation { program, arguments }.execute().into())
}
