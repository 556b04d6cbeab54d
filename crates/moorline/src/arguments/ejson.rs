//! The arguments of `ejson`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Debug, Subcommand)]
pub(crate) enum Ejson {
    /// Make a key pair
    #[command(after_help = "Example:\n  moorline ejson keygen --write --keydir ~/.ejson/keys")]
    Keygen {
        /// Save the private key in the key folder, and print only the public key
        #[arg(long, short)]
        write: Option<bool>,
        #[command(flatten)]
        keys: KeyFolder,
    },
    /// Encrypt the plaintext values of files, in place
    #[command(after_help = "Example:\n  moorline ejson encrypt deploy/secrets.ejson")]
    Encrypt {
        /// EJSON files, each with its _public_key
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Print a file with its values decrypted
    #[command(after_help = "Example:\n  moorline ejson decrypt deploy/secrets.ejson")]
    Decrypt {
        /// An EJSON file
        file: PathBuf,
        /// Read the private key from stdin instead of the key folder
        #[arg(long)]
        key_from_stdin: Option<bool>,
        #[command(flatten)]
        keys: KeyFolder,
    },
}

#[derive(Debug, Args)]
pub(crate) struct KeyFolder {
    /// The folder of private keys, each in a file named after its public key
    /// [default: $EJSON_KEYDIR, or /opt/ejson/keys]
    #[arg(long, short, value_name = "DIR")]
    pub keydir: Option<PathBuf>,
}
