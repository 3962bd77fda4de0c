//! Reads a person's name and role from the claims of an identity provider.
//!
//! Providers differ in whether they put a claim in the ID token or in UserInfo, and in the shape
//! that they give it.

use fusebox_api::{Role, SsoError};
use serde_json::Value;

/// The claims that may hold a person's name, best first.
const NAME_CLAIMS: [&str; 6] = [
    "preferred_username",
    "email",
    "upn",
    "cognito:username",
    "nickname",
    "name",
];

/// The claims that say whether the e-mail address is the person's own. The second is Microsoft
/// Entra's.
const VERIFIED_CLAIMS: [&str; 2] = ["email_verified", "xms_edov"];

pub struct Claims<'a> {
    /// The name of the claim that lists groups, or a JSON pointer to it.
    pub groups_claim: &'a str,
    /// The ID token's claims, and then UserInfo's if it was asked. The first that has a claim wins.
    pub sources: Vec<Value>,
}

impl Claims<'_> {
    pub fn name(&self) -> Option<&str> {
        for claim in NAME_CLAIMS {
            for source in &self.sources {
                if let Some(name) = source[claim]
                    .as_str()
                    .filter(|name| !name.trim().is_empty())
                {
                    return Some(name);
                }
            }
        }
        None
    }

    /// Whether the role cannot be decided without UserInfo.
    pub fn needs_user_info(&self) -> bool {
        match self.groups() {
            None => !self.has_too_many_groups(),
            Some(groups) => {
                self.is_email_verified().is_none()
                    && groups.iter().any(|group| self.is_own_email(group))
            }
        }
    }

    /// Returns the highest role among the person's groups. An e-mail address that is not verified
    /// gives no role, because anyone can type any address into their profile.
    pub fn role(&self, mappings: &[(String, Role)]) -> Result<Role, SsoError> {
        let groups = self.groups().unwrap_or_default();
        let mut refusal = if self.has_too_many_groups() {
            SsoError::TooManyGroups
        } else {
            SsoError::NoRole
        };
        let mut highest = None;
        for (group, role) in mappings.iter().filter(|(group, _)| groups.contains(group)) {
            if self.is_own_email(group) && self.is_email_verified() == Some(false) {
                refusal = SsoError::Unverified;
            } else {
                highest = highest.max(Some(*role));
            }
        }
        highest.ok_or(refusal)
    }

    pub fn groups(&self) -> Option<Vec<String>> {
        self.sources.iter().find_map(|source| {
            let claim = if self.groups_claim.starts_with('/') {
                source.pointer(self.groups_claim)
            } else {
                source.get(self.groups_claim)
            };
            names_in(claim?)
        })
    }

    /// Microsoft Entra leaves the groups out when there are over 200, and puts one of these claims
    /// in their place.
    fn has_too_many_groups(&self) -> bool {
        let claim = self.groups_claim.trim_start_matches('/');
        let is_left_out = |source: &Value| {
            !source["_claim_names"][claim].is_null()
                || (claim == "groups" && boolean(&source["hasgroups"]) == Some(true))
        };
        self.groups().is_none() && self.sources.iter().any(is_left_out)
    }

    fn is_own_email(&self, group: &str) -> bool {
        self.sources
            .iter()
            .filter_map(|source| source["email"].as_str())
            .any(|email| email.eq_ignore_ascii_case(group))
    }

    /// Returns `None` if the provider does not say. A denial anywhere outweighs a confirmation.
    fn is_email_verified(&self) -> Option<bool> {
        let answers = self
            .sources
            .iter()
            .flat_map(|source| VERIFIED_CLAIMS.map(|claim| boolean(&source[claim])));
        answers.flatten().min()
    }
}

/// A claim can be a list, one name, or an object with a key for each name, as Zitadel's roles are.
fn names_in(claim: &Value) -> Option<Vec<String>> {
    match claim {
        Value::Array(items) => Some(items.iter().filter_map(text).collect()),
        Value::Object(items) => Some(items.keys().cloned().collect()),
        one => text(one).map(|name| vec![name]),
    }
}

/// Reads a string or a number, because some providers give ids as numbers.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Amazon Cognito and others write booleans as strings.
fn boolean(value: &Value) -> Option<bool> {
    match text(value).map(|text| text.to_ascii_lowercase()).as_deref() {
        Some("true" | "1") => Some(true),
        Some("false" | "0") => Some(false),
        _ => value.as_bool(),
    }
}
