//! `daybook internal ...`: the helpers that the runner starts. There can be thousands, so they skip
//! the argument parser, and the async runtime where they can.

use std::{
    net::{Ipv4Addr, TcpStream},
    process::ExitCode,
};

use anyhow::{Result, bail};

use crate::demo;

pub fn is_requested() -> bool {
    std::env::args_os()
        .nth(1)
        .is_some_and(|command| command == "internal")
}

pub fn run() -> Result<ExitCode> {
    let args: Vec<String> = std::env::args().skip(2).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match args[..] {
        ["shim", launch] => {
            let status = daybook_sandbox::run_shim(launch)?;
            return Ok(ExitCode::from(status as u8));
        }
        ["network"] => daybook_sandbox::serve_network_helper()?,
        ["connect", port] => drop(TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse()?))?),
        ["files"] => daybook_workspace::serve_files_helper()?,
        ["upstream", url, service, repository] => {
            daybook_workspace::serve_upstream_helper(url, service, repository)?;
        }
        ["tracker"] => daybook_workspace::serve_tracker()?,
        ["demo"] => demo::serve()?,
        ["goal-tool", file] => {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            runtime.block_on(daybook_runner::goal_tool::serve(file.into()))?;
        }
        _ => bail!("no such helper"),
    }
    Ok(ExitCode::SUCCESS)
}
