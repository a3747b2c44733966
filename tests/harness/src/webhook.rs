//! The files and flags that turn the admission webhook on.

use std::fs;

use tempfile::TempDir;

use crate::{Authority, Certificate};

/// A key pair on disk, for 127.0.0.1 and from the [shared](Authority::shared) authority.
pub struct WebhookFiles(TempDir);

impl WebhookFiles {
    /// Writes a new pair.
    pub fn create() -> Self {
        let files = Self(TempDir::new().unwrap());
        files.renew();
        files
    }

    /// Replaces the pair, one file after the other.
    pub fn renew(&self) -> Certificate {
        let certificate = Authority::shared().issue("webhook", &["127.0.0.1"]);
        let draft = self.0.path().join("draft");
        for (name, content) in [("cert", &certificate.pem), ("key", &certificate.key)] {
            fs::write(&draft, content).unwrap();
            fs::rename(&draft, self.0.path().join(name)).unwrap();
        }
        certificate
    }

    /// The flags for a webhook with this pair, on a free port.
    pub fn flags(&self) -> [String; 3] {
        let folder = self.0.path().display();
        [
            "--validating-webhook=127.0.0.1:0".into(),
            format!("--validating-webhook-certificate={folder}/cert"),
            format!("--validating-webhook-key={folder}/key"),
        ]
    }
}
