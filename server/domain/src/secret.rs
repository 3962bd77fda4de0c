//! Random ids and secrets, and their hashes.

use sha2::{Digest, Sha256};

fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

pub fn id() -> String {
    random_hex::<8>()
}

pub fn generate() -> String {
    random_hex::<24>()
}

/// SHA-256 of the parts, each after its length. Our secrets are random, so a slow hash would add nothing.
pub fn digest(parts: &[&[u8]]) -> [u8; 32] {
    let add = |hasher: Sha256, part: &&[u8]| {
        hasher.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    };
    parts.iter().fold(Sha256::new(), add).finalize().into()
}

/// What the store keeps in place of a secret.
pub fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}
