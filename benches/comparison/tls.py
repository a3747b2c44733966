"""One certificate, version, cipher and key exchange for every proxy."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from .processes import output_of
from .workloads import HOST

VERSION = "TLSv1.3"
CIPHER = "TLS_AES_256_GCM_SHA384"
GROUP = "X25519"

# The load generators offer nothing else, so no proxy can pick something cheaper. wrk has no
# options for this, but every OpenSSL client obeys the file that OPENSSL_CONF names.
CLIENT_CONFIG = f"""\
openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = defaults
[defaults]
MinProtocol = {VERSION}
Ciphersuites = {CIPHER}
Groups = {GROUP}
"""


@dataclass(frozen=True)
class Identity:
    """The PEM files of a certificate and its key."""

    certificate: Path
    key: Path


def create_identity(folder: Path) -> Identity:
    """Make a self-signed P-256 certificate for the benchmark's host."""
    identity = Identity(folder / "tls.crt", folder / "tls.key")
    output_of(
        [
            *("openssl", "req", "-x509", "-nodes", "-days", "2"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-out", str(identity.certificate), "-keyout", str(identity.key)),
        ]
    )
    return identity


def unverified_context() -> ssl.SSLContext:
    """Return a client context that, like wrk and h2load, spends no time on the chain."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
