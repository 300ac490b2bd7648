//! Learns from the kernel which directories have changed. A directory that it cannot watch, as at
//! the user's limit or outside Linux, is simply read every time.

use std::{collections::HashSet, path::Path};

pub type Watch = i32;

#[derive(Default)]
pub struct Changes {
    pub directories: HashSet<Watch>,
    /// Some were not recorded, so any directory may have changed.
    pub overflowed: bool,
}

#[cfg(target_os = "linux")]
pub struct Watcher(std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
impl Watcher {
    pub fn new() -> Option<Self> {
        use rustix::fs::inotify::{CreateFlags, init};
        init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .ok()
            .map(Self)
    }

    pub fn watch(&self, directory: &Path) -> Option<Watch> {
        use rustix::fs::inotify::{WatchFlags, add_watch};
        // A write through a memory map shows only when its file is closed.
        let writes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let only_this = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        add_watch(&self.0, directory, writes | names | only_this).ok()
    }

    /// Since the last call. An event is queued before the call that causes it returns.
    pub fn take_changes(&self) -> Changes {
        use rustix::fs::inotify::{ReadFlags, Reader};
        let mut changes = Changes::default();
        let mut buffer = [std::mem::MaybeUninit::uninit(); 16 * 1024];
        let mut events = Reader::new(&self.0, &mut buffer);
        while let Ok(event) = events.next() {
            changes.directories.insert(event.wd());
            changes.overflowed |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
        }
        changes
    }
}

#[cfg(not(target_os = "linux"))]
pub struct Watcher;

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn watch(&self, _: &Path) -> Option<Watch> {
        None
    }

    pub fn take_changes(&self) -> Changes {
        Changes::default()
    }
}
