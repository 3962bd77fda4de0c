//! Alert rules.

use fusebox_shared::api::AlertRule;
use sqlx::query;

use super::{
    Connection, Result,
    cells::{bodies, to_json},
};

pub async fn all(db: &mut Connection, environment: &str) -> Result<Vec<AlertRule>> {
    bodies(db, query("SELECT body FROM alert_rules WHERE environment = $1 ORDER BY name").bind(environment))
        .await
}

pub async fn save(db: &mut Connection, environment: &str, rule: &AlertRule) -> Result<()> {
    let upsert = query(
        "INSERT INTO alert_rules (environment, name, body) VALUES ($1, $2, $3)
         ON CONFLICT (environment, name) DO UPDATE SET body = $3",
    );
    upsert.bind(environment).bind(rule.name.as_str()).bind(to_json(rule)?).execute(db).await.map(drop)
}

pub async fn remove(db: &mut Connection, environment: &str, name: &str) -> Result<()> {
    let delete = query("DELETE FROM alert_rules WHERE environment = $1 AND name = $2");
    delete.bind(environment).bind(name).execute(db).await.map(drop)
}
