//! The files that came with prompts. They are in the working directory, where an agent may read
//! them, and git ignores them. So a checkpoint has a second copy, under HOME.

use std::{io, path::Path};

use daybook_domain::sha256;

use crate::{ConfinedDir, Workspace, layout::HOME};

/// In the working directory, and again under HOME.
pub const ATTACHMENTS: &str = ".daybook/attachments";

impl Workspace {
    /// Returns its path in the sandbox. Sessions can share a directory, so its content is in that.
    pub fn attach(&self, name: &str, content: &[u8]) -> io::Result<std::path::PathBuf> {
        let path = Path::new(ATTACHMENTS)
            .join(&sha256(content)[..8])
            .join(name);
        self.dir().write(&Path::new(HOME).join(&path), content)?;
        write_ignored(&self.working_dir()?, &path, content)?;
        Ok(self.cwd().join(path))
    }

    /// Puts back those that a move left behind.
    pub fn restore_attachments(&self) -> io::Result<()> {
        let home = self.dir().subfolder(HOME)?;
        for folder in home.list(Path::new(ATTACHMENTS)).unwrap_or_default() {
            let work = self.working_dir()?;
            for path in home.list(&folder)? {
                if work.stamp(&path).is_none() {
                    let content = home.read_up_to(&path, MOST_BYTES)?;
                    write_ignored(&work, &path, &content)?;
                }
            }
        }
        Ok(())
    }
}

/// No prompt is larger.
const MOST_BYTES: u64 = 32 * 1024 * 1024;

fn write_ignored(work: &ConfinedDir, path: &Path, content: &[u8]) -> io::Result<()> {
    work.write(&Path::new(ATTACHMENTS).join(".gitignore"), b"*\n")?;
    work.write(path, content)
}
