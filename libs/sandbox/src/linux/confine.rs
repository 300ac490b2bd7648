//! Enforces a jail's [`Rules`] with Landlock, and with seccomp where Landlock falls short.

use std::{os::fd::OwnedFd, ptr};

use anyhow::{Result, ensure};
use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::{descriptors, filter::Filter};
use crate::landlock::{Rules, abi};

/// The version of Landlock that the kernel has, or 0.
#[expect(unsafe_code, reason = "the `landlock` crate keeps this to itself")]
pub fn landlock_abi() -> i32 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: With this flag, the call reads no memory.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            ptr::null::<u8>(),
            0_usize,
            ASK_FOR_VERSION,
        )
    };
    version.max(0) as i32
}

/// Confines the calling thread, and all that it starts. `supervisor` is a socket to the one that
/// is to make their connections.
pub fn enforce(rules: &Rules, supervisor: Option<OwnedFd>) -> Result<()> {
    enforce_as_on(landlock_abi(), rules, supervisor)
}

fn enforce_as_on(version: i32, rules: &Rules, supervisor: Option<OwnedFd>) -> Result<()> {
    ensure!(version > 0, "this kernel has no Landlock");
    ensure!(
        version >= abi::RENAME,
        "before Linux 5.19, Landlock cannot let a file move to another folder, so `git mv` fails; \
         use a newer kernel"
    );
    restrict_files(ABI::from(version), rules, supervisor.is_some())?;
    drop_capabilities()?;

    let mut filter = Filter::default();
    if version < abi::TRUNCATE {
        filter.refuse_truncating_unopened_files();
    }
    match supervisor {
        Some(supervisor) => {
            filter.guard_network();
            descriptors::send(supervisor, filter.install_with_listener()?)?;
        }
        None => filter.install()?,
    }
    Ok(())
}

fn restrict_files(version: ABI, rules: &Rules, is_guarded: bool) -> Result<()> {
    let all = AccessFs::from_all(version);
    // As under bubblewrap, a socket that a program can see is one that it can connect to.
    let read = (AccessFs::from_read(version) | AccessFs::ResolveUnix) & all;
    let mut ruleset = Ruleset::default().handle_access(all)?;
    if !Scope::from_all(version).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(version))?;
    }
    if is_guarded && !AccessNet::from_all(version).is_empty() {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let status = ruleset
        .create()?
        .add_rules(path_beneath_rules(rules.readable(), read))?
        .add_rules(path_beneath_rules(rules.listable(), AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(rules.writable(), all))?
        .restrict_self()?;
    ensure!(
        status.ruleset != RulesetStatus::NotEnforced,
        "this kernel has no Landlock"
    );
    Ok(())
}

/// Root's would open a way around Landlock. No exec brings them back after `restrict_self`.
fn drop_capabilities() -> Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command, thread};

    use super::*;

    /// Runs Python as a kernel with this version of Landlock would confine it.
    fn python_under(version: i32, script: &str) -> Result<String> {
        let read = ["/usr", "/lib", "/lib64", "/etc"].map(Into::into).into();
        let rules = Rules::new(read, Vec::new(), Vec::new());
        let confined = || {
            enforce_as_on(version, &rules, None)?;
            let ended = Command::new("/usr/bin/python3")
                .args(["-c", script])
                .output()?;
            Ok(String::from_utf8(ended.stdout)?)
        };
        thread::scope(|scope| scope.spawn(confined).join().unwrap())
    }

    #[test]
    fn no_kernel_lets_a_file_outside_be_truncated() {
        let outside = tempfile::NamedTempFile::new().unwrap();
        fs::write(&outside, "whole").unwrap();
        let script = format!(
            "import os\n\
             for cut in (lambda p: os.truncate(p, 0), lambda p: os.open(p, os.O_TRUNC), \
                         lambda p: os.open(p, os.O_TRUNC | 3)):\n \
             try: cut({:?})\n \
             except PermissionError: print('refused')",
            outside.path()
        );
        for version in [abi::RENAME, landlock_abi()] {
            assert_eq!(
                python_under(version, &script).unwrap(),
                "refused\n".repeat(3)
            );
            assert_eq!(fs::read_to_string(&outside).unwrap(), "whole");
        }
    }

    #[test]
    fn a_kernel_on_which_files_cannot_move_is_refused() {
        let error = python_under(1, "").unwrap_err().to_string();
        assert!(error.contains("Linux 5.19"), "{error}");
    }
}
