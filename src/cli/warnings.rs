//! Shows what looks wrong with an adapter or a run.

use std::io::Write;

use crate::{Backend, Finding};

/// Says what a user would not expect of the adapter. Returns whether there was anything to say.
pub fn warn_about(backend: &Backend) -> bool {
    backend.warnings().inspect(|warning| eprintln!("warning: {warning}")).count() > 0
}

/// `width` is that of the first column.
pub fn show_diagnosis(findings: &[Finding], width: usize, out: &mut impl Write) -> std::io::Result<()> {
    findings
        .iter()
        .try_for_each(|finding| writeln!(out, "{:width$} {finding}", if finding.expected { "note" } else { "warning" }))
}
