//! The certificate authorities that AWS's endpoints are checked against.

use aws_smithy_http_client::tls::{TlsContext, TrustStore};
use bellows_core::provider::ProviderError;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Those in the file that `setting` names. The SDK reads no such file by itself.
pub(crate) fn bundle(setting: &str, path: &str) -> Result<TlsContext, ProviderError> {
    let bad = |why: String| ProviderError::config(format!("{setting} is {path}: {why}"));
    let bytes = std::fs::read(path).map_err(|error| bad(error.to_string()))?;
    let text = String::from_utf8_lossy(&bytes);
    // The SDK panics at a certificate that it cannot use, where other AWS tools pass over it.
    let blocks = text.split_inclusive("-----END CERTIFICATE-----");
    let usable: Vec<_> = blocks.filter(|block| is_usable(block)).collect();
    if usable.is_empty() {
        return Err(bad("it holds no PEM certificate".to_owned()));
    }
    let store = usable.into_iter().fold(TrustStore::empty(), TrustStore::with_pem_certificate);
    TlsContext::builder().with_trust_store(store).build().map_err(|error| bad(error.to_string()))
}

fn is_usable(pem: &str) -> bool {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    matches!(found.as_deref(), Ok([only]) if RootCertStore::empty().add(only.clone()).is_ok())
}
