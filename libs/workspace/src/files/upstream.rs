//! Lets git in a sandbox fetch from a remote that only the runner can reach, by SSH or as a folder.
//! Git starts this as the transport. It has the runner refresh a copy, and then serves that.

use std::{
    io::{Read, Write},
    net::TcpStream,
    os::unix::process::CommandExt,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use url::Url;

/// The `main` of `daybook internal upstream`. `refresh_url` is on the run's proxy.
pub fn serve_upstream_helper(refresh_url: &str, service: &str, copy: &str) -> Result<()> {
    ensure!(
        service == "upload-pack",
        "a session cannot push by itself; use `daybook push`"
    );
    let url = Url::parse(refresh_url)?;
    let mut proxy = TcpStream::connect(&*url.socket_addrs(|| None)?)?;
    write!(
        proxy,
        "POST {} HTTP/1.0\r\nContent-Length: 0\r\n\r\n",
        url.path()
    )?;
    let mut answer = String::new();
    proxy.read_to_string(&mut answer)?;
    let (head, body) = answer
        .split_once("\r\n\r\n")
        .context("the runner did not answer")?;
    ensure!(head.split(' ').nth(1) == Some("200"), "{}", body.trim());
    let mut git = Command::new("git");
    git.args(["-c", "safe.directory=*", "upload-pack", copy])
        .env_remove("GIT_DIR");
    Err(git.exec().into())
}
