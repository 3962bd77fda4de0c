//! Lets the server or the sidecar speak TLS without a proxy. The files are read again each minute, so a renewed
//! certificate needs no restart.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use clap::Args;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

const RELOAD_INTERVAL: Duration = Duration::from_secs(60);

pub struct Tls {
    files: (PathBuf, PathBuf),
    acceptor: TlsAcceptor,
    read_at: Instant,
}

fn read((chain, key): &(PathBuf, PathBuf)) -> anyhow::Result<TlsAcceptor> {
    let certificates =
        CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates
        .with_context(|| format!("cannot read certificates from {}", chain.display()))?;
    ensure!(
        !certificates.is_empty(),
        "{} holds no certificate in PEM",
        chain.display()
    );
    let private = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a private key in PEM from {}", key.display()))?;
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates, private)
        .with_context(|| format!("{} cannot be used with {}", key.display(), chain.display()))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

impl Tls {
    /// Reads a certificate chain and its private key, both in PEM.
    pub fn open(files: (PathBuf, PathBuf)) -> anyhow::Result<Self> {
        Ok(Self {
            acceptor: read(&files)?,
            files,
            read_at: Instant::now(),
        })
    }

    pub fn acceptor(&mut self) -> TlsAcceptor {
        if self.read_at.elapsed() >= RELOAD_INTERVAL {
            self.read_at = Instant::now();
            match read(&self.files) {
                Ok(acceptor) => self.acceptor = acceptor,
                Err(error) => {
                    tracing::warn!(
                        error = format!("{error:#}"),
                        "the last good certificate stays in use"
                    )
                }
            }
        }
        self.acceptor.clone()
    }
}

/// The flags with which the server and the relay are given a certificate.
#[derive(Args)]
#[command(next_help_heading = "TLS")]
pub struct Files {
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "FUSEBOX_TLS_CERT",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "FUSEBOX_TLS_KEY",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
}

impl Files {
    pub fn open(self) -> anyhow::Result<Option<Tls>> {
        self.tls_cert.zip(self.tls_key).map(Tls::open).transpose()
    }
}
