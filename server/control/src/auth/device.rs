//! Recognises a browser that has signed in with a password before.
//!
//! Such a browser is given a device token. The throttle counts its wrong passwords separately, so
//! other people's guesses cannot lock it out. The token is not stored: it is a random id with a
//! signature, and it stops working when the password changes.

use fusebox_domain::{access::Account, secret};

use super::Client;

/// Makes a device token for the account that has this password hash.
pub fn issue_token(password_hash: &str) -> String {
    let device = secret::id();
    format!("{device}.{}", sign(&device, password_hash))
}

/// Returns the browser, if `token` was issued for the account's present password.
pub fn recognise(account: &Account, token: &str) -> Option<Client> {
    let (device, signature) = token.split_once('.')?;
    // Comparing hashes keeps the time of the comparison from revealing the signature.
    let is_genuine = secret::hash(signature) == secret::hash(&sign(device, &account.password_hash));
    (is_genuine && account.identity.is_none()).then(|| Client::Known(device.into()))
}

/// Only the server can compute this, because a password's hash has a random salt that never leaves
/// the store.
fn sign(device: &str, password_hash: &str) -> String {
    hex::encode(secret::digest(&[
        b"device",
        password_hash.as_bytes(),
        device.as_bytes(),
    ]))
}
