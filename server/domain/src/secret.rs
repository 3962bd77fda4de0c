//! Generates random ids and secrets, and hashes secrets so that the store never holds them.

use sha2::{Digest, Sha256};

fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

/// Returns a random id of 64 bits, in hexadecimal.
pub fn id() -> String {
    random_hex::<8>()
}

/// Returns a random secret of 192 bits, in hexadecimal.
pub fn generate() -> String {
    random_hex::<24>()
}

/// Returns the SHA-256 hash of `parts`. Each part is preceded by its length, so that two different
/// lists never give the same input.
pub fn digest(parts: &[&[u8]]) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

/// Returns what the store keeps in place of a secret. Secrets are random, so a slow hash would add
/// nothing.
pub fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}
