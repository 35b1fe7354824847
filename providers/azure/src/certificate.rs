//! Signs in with a client certificate. The SDK's own credential for that needs OpenSSL.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use azure_core::credentials::Secret;
use azure_core::error::{Error, ErrorKind};
use azure_core::http::ClientMethodOptions;
use azure_identity::ClientAssertion;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use p12::{AlgorithmIdentifier, ContentInfo, PFX, SafeBag};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

const ASSERTION_SECONDS: i64 = 600;

/// A PEM or PKCS#12 file. Each sign-in reads it anew, so it can be rotated.
#[derive(Debug, Clone)]
pub struct CertificateFile {
    pub path: PathBuf,
    pub password: Secret,
}

#[derive(Debug, thiserror::Error)]
#[error("client certificate {}: {fault}", path.display())]
pub struct CertificateError {
    path: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Unreadable(#[from] std::io::Error),
    #[error("it is neither PEM nor PKCS#12")]
    Format,
    #[error("aadClientCertPassword (ARM_CLIENT_CERT_PASSWORD) does not open it")]
    Password,
    #[error(
        "only PKCS#12 with SHA-1 and 3DES or RC2 can be read, and OpenSSL 3 writes AES: convert \
         it to PEM with `openssl pkcs12 -nodes -in FILE`"
    )]
    Cipher,
    #[error("it needs an RSA private key of 2048 to 4096 bits, which in PEM is not encrypted")]
    Key,
    #[error("it has no certificate for its private key")]
    NoCertificate,
}

struct KeyAndChain {
    key: RsaKeyPair,
    /// The key's own certificate comes first.
    chain: Vec<Vec<u8>>,
}

impl CertificateFile {
    pub fn check(&self) -> Result<(), CertificateError> {
        self.read().map(drop)
    }

    fn read(&self) -> Result<KeyAndChain, CertificateError> {
        read(&self.path, self.password.secret())
            .map_err(|fault| CertificateError { path: self.path.clone(), fault })
    }
}

fn read(path: &Path, password: &str) -> Result<KeyAndChain, Fault> {
    let bytes = std::fs::read(path)?;
    let (key, mut chain) =
        if contains(&bytes, b"-----BEGIN") { from_pem(&bytes)? } else { unpack(&bytes, password)? };
    let key = RsaKeyPair::from_pkcs8(&key).or_else(|_| RsaKeyPair::from_der(&key));
    let key = key.map_err(|_| Fault::Key)?;
    // A certificate holds its public key in the very encoding that ring gives.
    let own = chain.iter().position(|certificate| contains(certificate, key.public().as_ref()));
    chain[..=own.ok_or(Fault::NoCertificate)?].rotate_right(1);
    Ok(KeyAndChain { key, chain })
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

fn from_pem(bytes: &[u8]) -> Result<(Vec<u8>, Vec<Vec<u8>>), Fault> {
    // The parser's errors can quote the file.
    let key = PrivateKeyDer::from_pem_slice(bytes).map_err(|_| Fault::Key)?;
    let chain = CertificateDer::pem_slice_iter(bytes).map(|it| it.map(|der| der.to_vec()));
    Ok((key.secret_der().to_vec(), chain.collect::<Result<_, _>>().map_err(|_| Fault::Format)?))
}

fn unpack(bytes: &[u8], password: &str) -> Result<(Vec<u8>, Vec<Vec<u8>>), Fault> {
    let archive = PFX::parse(bytes).map_err(|_| Fault::Format)?;
    // Cluster Autoscaler's parser, Go's x/crypto/pkcs12, has the same limits.
    if archive.mac_data.iter().any(|it| it.mac.digest_algorithm != AlgorithmIdentifier::Sha1) {
        return Err(Fault::Cipher);
    }
    // The format takes UTF-16 with a zero at the end. For no password, Windows uses no bytes at all.
    let standard: Vec<u8> = password.encode_utf16().chain([0]).flat_map(u16::to_be_bytes).collect();
    let mut forms = [standard].into_iter().chain(password.is_empty().then(Vec::new));
    let bags = forms.find_map(|form| Some((open(&archive, &form).transpose()?, form)));
    let (bags, password) = bags.ok_or(Fault::Password)?;
    let bags = bags?;
    let key = bags.iter().find_map(|it| it.bag.get_key(&password)).ok_or(Fault::Key)?;
    Ok((key, bags.iter().filter_map(|it| it.bag.get_x509_cert()).collect()))
}

/// What the archive holds, or `None` if this is not its password.
fn open(archive: &PFX, password: &[u8]) -> Result<Option<Vec<SafeBag>>, Fault> {
    let data = archive.auth_safe.data(password).ok_or(Fault::Format)?;
    if archive.mac_data.iter().any(|mac| !mac.verify_mac(&data, password)) {
        return Ok(None);
    }
    let safes = yasna::parse_der(&data, |it| it.collect_sequence_of(ContentInfo::parse));
    let mut bags = Vec::new();
    for safe in safes.map_err(|_| Fault::Format)? {
        let data = safe.data(password).ok_or(Fault::Cipher)?;
        let inside = yasna::parse_der(&data, |it| it.collect_sequence_of(SafeBag::parse));
        bags.extend(inside.map_err(|_| Fault::Format)?);
    }
    Ok(Some(bags))
}

/// Proves to Entra ID that the client holds the certificate's key.
#[derive(Debug)]
pub struct SignedAssertion {
    pub file: CertificateFile,
    pub client: String,
    /// The tenant's token endpoint.
    pub audience: String,
}

#[async_trait]
impl ClientAssertion for SignedAssertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        let KeyAndChain { key, chain } =
            self.file.read().map_err(|error| Error::new(ErrorKind::Credential, error))?;
        let thumbprint = digest(&SHA1_FOR_LEGACY_USE_ONLY, &chain[0]);
        // The chain lets an application trust a subject and its issuer, and not one certificate.
        let chain: Vec<_> = chain.iter().map(|der| BASE64_STANDARD.encode(der)).collect();
        let header = json!({
            "alg": "RS256", "typ": "JWT",
            "x5t": BASE64_URL_SAFE_NO_PAD.encode(thumbprint), "x5c": chain,
        });
        let now = jiff::Timestamp::now().as_second();
        let claims = json!({
            "aud": self.audience, "iss": self.client, "sub": self.client,
            "jti": uuid::Uuid::new_v4().to_string(), "nbf": now, "exp": now + ASSERTION_SECONDS,
        });
        let signed = [header, claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
        let signed = signed.join(".");
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| Error::with_message(ErrorKind::Credential, "the key could not sign"))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}
