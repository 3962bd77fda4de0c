//! `fusebox switches` lists every switch of an environment, so that an operator can see what there
//! is to flip, what it costs users, and whether it helped last time.

use fusebox_api::{ServiceSwitch, SwitchUse};
use fusebox_host::clock::now;
use fusebox_shared::text::truncate;

use crate::{
    client::Client,
    failure::{Failure, Outcome},
    output::{self, MAX_CELL_CHARS},
};

pub async fn list(client: &Client) -> Outcome {
    let mut all: Vec<ServiceSwitch> = client
        .get_all(&client.environment_path("/switches"))
        .await?;
    all.sort_by_key(|listed| listed.switch.rank());
    if client.json {
        output::json(&all)?;
    } else if all.is_empty() {
        output::line(&format!("{} has no switches.", client.environment))?;
    } else {
        output::table(
            [
                "SWITCH",
                "KIND",
                "STATE",
                "USERS LOSE",
                "LAST USE",
                "RELIEF",
            ],
            all.iter().map(row),
        )?;
    }
    // A script does not read warnings, and it must not mistake an old state for the current one.
    if client.has_stale_answer() {
        return Err(Failure::Incomplete);
    }
    Ok(())
}

fn row(ServiceSwitch { service, switch }: &ServiceSwitch) -> [String; 6] {
    [
        format!("{service} / {}", switch.name),
        switch.kind_in_words(),
        switch.state(),
        truncate(
            switch.users_lose.as_deref().unwrap_or("unknown"),
            MAX_CELL_CHARS,
        ),
        switch.last_used(now()).unwrap_or("never".into()),
        switch.last_use.as_ref().map_or("–".into(), relief),
    ]
}

fn relief(usage: &SwitchUse) -> String {
    let figures = usage.figures().into_iter();
    let figures: Vec<_> = figures
        .map(|[name, before, after]| format!("{name} {before} → {after}"))
        .collect();
    if figures.is_empty() {
        usage.caption()
    } else {
        figures.join("; ")
    }
}
