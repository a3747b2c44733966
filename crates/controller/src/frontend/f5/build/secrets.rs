//! What guards read from Secrets and files: CAs, revocation lists, key pairs and passwords.

use std::path::Path;
use std::sync::Arc;

use hawsepipe_routing::filters::{Guard, Password};
use hawsepipe_routing::template::Template;
use hawsepipe_routing::tls::{BackendTls, BadTrust, Trust};

use super::Assembly;
use crate::Severity;
use crate::finding::Cause;
use crate::frontend::Context;
use crate::frontend::f5::policy::Peer;
use crate::frontend::f5::secret_types::{CA, HTPASSWD, TLS};
use crate::frontend::ingress::features::backend_tls::SYSTEM_ROOTS;
use crate::frontend::ingress::features::tls;
use crate::objects::{Kind, Name, ObjectRef, Secret};

/// The largest file of revocation lists.
const MAX_CRL: u64 = 64 << 20;

/// The content of a regular file that has some.
fn read_crl(path: &Path) -> Result<Vec<u8>, String> {
    let facts = std::fs::metadata(path).map_err(|error| format!("cannot be read ({error})"))?;
    if !facts.is_file() || facts.len() > MAX_CRL {
        return Err(format!("is not a file of up to {} MiB", MAX_CRL >> 20));
    }
    let bytes = std::fs::read(path).map_err(|error| format!("cannot be read ({error})"))?;
    if bytes.trim_ascii().is_empty() { Err("is empty".into()) } else { Ok(bytes) }
}

impl Assembly<'_, '_> {
    /// The Secret called `name`, which must be of type `kind`.
    pub(super) fn secret(&mut self, name: &Name, kind: &str) -> Result<Arc<Secret>, Cause> {
        let Context { objects, options, .. } = *self.context;
        self.used.insert(ObjectRef::new(Kind::Secret, name));
        let watched = &options.f5.secret_namespaces;
        let is_watched = watched.is_empty() || watched.iter().any(|it| it == name.namespace());
        let secret = objects
            .secret(name)
            .filter(|_| is_watched)
            .ok_or_else(|| Cause::absent(Kind::Secret, name))?;
        (*secret.kind == *kind)
            .then(|| Arc::clone(secret))
            .ok_or_else(|| format!("is not a Secret of type {kind}").into())
    }

    /// What `read` makes of a Policy's Secret. A fault names the Secret.
    pub(super) fn read_secret<T>(
        &mut self,
        name: &Name,
        kind: &str,
        read: impl FnOnce(&Arc<Secret>) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        self.secret(name, kind).and_then(|secret| read(&secret)).map_err(|cause| match cause {
            Cause::Absent(object) => Cause::NoSecret(object.name),
            cause => format!("needs the Secret {name}, which {cause}").into(),
        })
    }

    fn authorities(&mut self, secret: &Name) -> Result<Arc<Trust>, Cause> {
        self.read_secret(secret, CA, tls::trust)
    }

    /// The CAs of `secret`, with the revocation lists of `crl_file` in place of its own. The file is
    /// read whenever the host is built, as nginx reads it at each reload.
    pub(super) fn client_authorities(
        &mut self,
        secret: &Name,
        crl_file: Option<&str>,
    ) -> Result<Arc<Trust>, Cause> {
        let Some(name) = crl_file else { return self.authorities(secret) };
        let path = self.context.options.f5.crl_directory.join(name);
        let fault = |cause: &str| format!("needs the file {}, which {cause}", path.display());
        let lists = read_crl(&path).map_err(|cause| fault(&cause))?;
        let secret = self.read_secret(secret, CA, |it| Ok(Arc::clone(it)))?;
        match Trust::from_pem(secret.get("ca.crt").unwrap_or_default(), Some(&lists)) {
            Ok(trust) => Ok(Arc::new(trust)),
            Err(BadTrust::Revocations) => Err(fault("has no readable list in PEM").into()),
            Err(BadTrust::Certificates) => {
                Err("has no PEM certificate in its Secret's ca.crt".into())
            }
        }
    }

    /// An Ingress without its Secret goes on asking for a password, and accepts none.
    pub(super) fn password(
        &mut self,
        secret: &Name,
        realm: &str,
        owner: &ObjectRef,
    ) -> Result<(Guard, bool), Cause> {
        let users = self.read_secret(secret, HTPASSWD, |it| {
            it.users_in_htpasswd().ok_or("has no key called htpasswd".into())
        });
        let (users, is_usable) = match users {
            Ok(users) => (users, true),
            Err(cause) if owner.kind == Kind::Ingress => {
                self.report(owner, |it| {
                    it.add(
                        Severity::Closed,
                        "nginx.org/basic-auth-secret",
                        secret.name(),
                        cause,
                        "no password is accepted",
                    );
                });
                (Arc::default(), false)
            }
            Err(cause) => return Err(cause),
        };
        if let count @ 1.. = users.unusable() {
            self.report(owner, |findings| {
                findings.warn(
                    "basicAuth",
                    secret.as_str(),
                    Cause::UnusableHashes(count),
                    "they get 401",
                );
            });
        }
        Ok((Guard::Basic(Arc::new(Password { realm: realm.to_owned(), users })), is_usable))
    }

    pub(super) fn peer_tls(&mut self, peer: &Peer) -> Result<BackendTls, Cause> {
        let trust = match &peer.authorities {
            Some(secret) => Some(self.authorities(secret)?).filter(|_| peer.verifies),
            None if peer.verifies => Some(
                SYSTEM_ROOTS
                    .clone()
                    .ok_or("has no trustedCertSecret, and the system has no CAs")?,
            ),
            None => None,
        };
        let identity = peer
            .identity
            .as_ref()
            .map(|name| self.read_secret(name, TLS, |it| Ok(Arc::clone(&it.certificate()?.key))));
        Ok(BackendTls {
            trust,
            depth: peer.depth,
            name: peer.name.as_deref().map(Template::literal).unwrap_or_default(),
            alternative_names: Box::default(),
            sends_name: peer.sends_name,
            identity: identity.transpose()?,
            offer: peer.offer.clone(),
        })
    }
}
