//! `daybook internal ...`: the helpers that the runner starts. There can be thousands, so they skip the argument
//! parser, and the async runtime where they can.

use std::process::ExitCode;

use anyhow::{Result, anyhow};

/// `None` if this is not such a command line.
pub fn run() -> Option<Result<ExitCode>> {
    if std::env::args_os().nth(1)? != "internal" {
        return None;
    }
    let args: Vec<_> = std::env::args().skip(2).collect();
    let done = match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["shim", launch] => {
            return Some(daybook_sandbox::run_shim(launch).map(|code| ExitCode::from(code as u8)));
        }
        ["files"] => daybook_workspace::serve_files_helper(),
        ["demo"] => crate::demo::serve(),
        ["goal-tool", file] => {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime
                .map_err(Into::into)
                .and_then(|runtime| runtime.block_on(daybook_runner::goal_tool::serve(file.into())))
        }
        _ => Err(anyhow!("no such helper")),
    };
    Some(done.map(|()| ExitCode::SUCCESS))
}
