//! The `spikelet` command.

use std::io::Write;
use std::process::ExitCode;

fn main() -> std::io::Result<ExitCode> {
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // Without a desktop, Mesa's device selection prints errors that mean nothing here.
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    let (program, arguments) = (vec![std::env::current_exe()?.into()], std::env::args_os().skip(1).collect());
    let status = spikelet::cli::Invocation { program, arguments }.execute();
    if spikelet::cli::is_launching_gpu() {
        // The results are saved, and an orderly exit would wait for a GPU that is no longer wanted.
        std::io::stdout().flush()?;
        signal_hook::low_level::exit(status.into());
    }
    Ok(status.into())
}
