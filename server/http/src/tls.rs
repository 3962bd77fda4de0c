//! Defines the flags with which the server speaks TLS without a proxy.

use std::path::PathBuf;

use clap::Args;
pub use fusebox_host::tls::Tls;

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
