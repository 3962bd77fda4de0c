//! Stores alert rules. A rule that is damaged, or that a later release wrote, is listed separately
//! and does not stop the others from working.

use fusebox_api::AlertRule;
use fusebox_shared::{Name, Time};
use serde_json::Value;
use sqlx::query;

use crate::{
    Connection, Result,
    codec::{RowExt, decode_error, to_json},
    records::alert_rule::set_matched_at,
};

/// An environment's rules, sorted by name.
#[derive(Default)]
pub struct Rules {
    pub readable: Vec<AlertRule>,
    pub unreadable: Vec<Name>,
}

impl Rules {
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.readable
            .iter()
            .map(|rule| &rule.name)
            .chain(&self.unreadable)
    }
}

pub async fn all(db: &mut Connection, environment: &str) -> Result<Rules> {
    let select = query("SELECT name, body FROM alert_rules WHERE environment = $1 ORDER BY name");
    let mut rules = Rules::default();
    for row in select.bind(environment).fetch_all(db).await? {
        match row.json::<AlertRule>("body") {
            Ok(rule) => rules.readable.push(rule),
            Err(error) => {
                let name = row.parsed::<Name>("name").ok();
                tracing::warn!(%error, environment, rule = name.as_deref(), "an alert rule cannot be read");
                if let Some(name) = name {
                    rules.unreadable.push(name);
                }
            }
        }
    }
    Ok(rules)
}

pub async fn add(db: &mut Connection, environment: &str, rule: &AlertRule) -> Result<()> {
    let insert = query("INSERT INTO alert_rules (environment, name, body) VALUES ($1, $2, $3)");
    insert
        .bind(environment)
        .bind(rule.name.as_str())
        .bind(to_json(rule)?)
        .execute(db)
        .await?;
    Ok(())
}

/// Records that an alert has set the rule off, and keeps any fields that a later release added.
/// Returns false if the rule is no longer stored.
pub async fn mark_matched(
    db: &mut Connection,
    environment: &str,
    rule: &AlertRule,
    now: Time,
) -> Result<bool> {
    let select = query("SELECT body FROM alert_rules WHERE environment = $1 AND name = $2");
    let Some(row) = select
        .bind(environment)
        .bind(rule.name.as_str())
        .fetch_optional(&mut *db)
        .await?
    else {
        return Ok(false);
    };
    let Value::Object(mut body) = row.raw_json("body")? else {
        return Err(decode_error("body", "not an object"));
    };
    if !set_matched_at(&mut body, &rule.id, now) {
        return Ok(false);
    }
    let update = query("UPDATE alert_rules SET body = $3 WHERE environment = $1 AND name = $2");
    update
        .bind(environment)
        .bind(rule.name.as_str())
        .bind(Value::Object(body).to_string())
        .execute(db)
        .await?;
    Ok(true)
}

pub async fn remove(db: &mut Connection, environment: &str, name: &str) -> Result<()> {
    let delete = query("DELETE FROM alert_rules WHERE environment = $1 AND name = $2");
    delete.bind(environment).bind(name).execute(db).await?;
    Ok(())
}
