//! The files by which a run's programs trust its proxy, for the hosts where that ends TLS.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use daybook_proxy::Trust;
use daybook_sandbox::Jail;

/// These name a file that takes the place of the system's roots.
const ALL_ROOTS_VARIABLES: [&str; 3] = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

pub struct TrustFiles {
    all_roots: PathBuf,
    /// Node adds these to its own, and would be slow to read them all at each start.
    extra_roots: PathBuf,
}

impl TrustFiles {
    pub fn write(data_dir: &Path, trust: &Trust) -> io::Result<Self> {
        let files = Self {
            all_roots: data_dir.join("roots.pem"),
            extra_roots: data_dir.join("extra-roots.pem"),
        };
        fs::write(&files.all_roots, &trust.all_roots_pem)?;
        fs::write(&files.extra_roots, &trust.extra_roots_pem)?;
        Ok(files)
    }

    pub fn show_in(&self, jail: &mut Jail) {
        let mut show = |variable: &str, file: &Path| {
            jail.env
                .insert(variable.into(), file.to_string_lossy().into_owned());
            jail.read.push(file.into());
        };
        for variable in ALL_ROOTS_VARIABLES {
            show(variable, &self.all_roots);
        }
        show("NODE_EXTRA_CA_CERTS", &self.extra_roots);
    }
}
