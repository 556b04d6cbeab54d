//! The certificate authority of one cluster.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};

const SERVER_NAMES: [&str; 4] = [
    "127.0.0.1",
    "localhost",
    "kubernetes.default.svc",
    "10.96.0.1",
];

/// A certificate and its key, in PEM.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

impl Identity {
    pub(crate) fn new_authority() -> Result<Self> {
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: authority_parameters().self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Issues a certificate that is good both for this user and for a server on loopback.
    pub(crate) fn issue(&self, user: &str, group: Option<&str>) -> Result<Self> {
        let mut parameters = CertificateParams::new(SERVER_NAMES.map(String::from))?;
        let subject = &mut parameters.distinguished_name;
        subject.push(DnType::CommonName, user);
        if let Some(group) = group {
            subject.push(DnType::OrganizationName, group);
        }
        parameters.use_authority_key_identifier_extension = true;
        parameters.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        let issuer = Issuer::new(authority_parameters(), KeyPair::from_pem(&self.key)?);
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: parameters.signed_by(&key, &issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Writes `NAME.crt` and `NAME.key`.
    pub(crate) fn write(&self, folder: &Path, name: &str) -> Result<()> {
        fs::write(folder.join(format!("{name}.crt")), &self.certificate)?;
        Ok(fs::write(folder.join(format!("{name}.key")), &self.key)?)
    }

    /// For a client that trusts this authority alone.
    pub(crate) fn client_config(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.certificate.as_bytes())?)?;
        Ok(ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth())
    }

    /// For a server on loopback, with a new certificate from this authority.
    pub(crate) fn server_config(&self) -> Result<Arc<ServerConfig>> {
        let server = self.issue("localhost", None)?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(
                    server.certificate.as_bytes(),
                )?],
                PrivateKeyDer::from_pem_slice(server.key.as_bytes())?,
            )?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}

/// Writes the key pair that signs service account tokens: `accounts.key` and `accounts.pub`.
pub(crate) fn write_account_keys(folder: &Path) -> Result<()> {
    let key = KeyPair::generate()?;
    fs::write(folder.join("accounts.key"), key.serialize_pem())?;
    Ok(fs::write(
        folder.join("accounts.pub"),
        key.public_key_pem(),
    )?)
}

fn authority_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters
        .distinguished_name
        .push(DnType::CommonName, "moorline-testbed");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    parameters
}

#[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
