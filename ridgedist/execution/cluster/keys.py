"""TLS keys for one run."""

import datetime
import time

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Security

CERTIFICATE, KEY = "certificate.pem", "key.pem"

_CLOCK_ERROR = datetime.timedelta(days=1)  # covers a clock that is set to the wrong time zone
_LIFETIME = datetime.timedelta(days=365)


def temporary_security() -> Security:
    """Like Dask's `Security.temporary()`, whose certificate a node refuses if its clock is a second behind."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ridgedist")])
    now = datetime.datetime.fromtimestamp(time.time(), datetime.UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=(now - _CLOCK_ERROR).replace(tzinfo=None),
        not_valid_after=(now + _LIFETIME).replace(tzinfo=None),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    public = certificate.public_bytes(pem).decode()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
    files = {"tls_ca_file": public}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": public, f"tls_{role}_key": private}
    return Security(require_encryption=True, **files)
