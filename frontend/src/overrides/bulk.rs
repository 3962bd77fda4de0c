//! These are the forms that confirm and undo a change to several services at once.

use fusebox_api::{AtExpiry, BulkReceipt, CallersOf, links};
use fusebox_shared::{
    Name,
    control::OverrideKind,
    labels::Labels,
    text::{count, listed},
    time::humanize,
};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;
use serde_json::{Value, json};

use super::fields::{DURATIONS, REASONS, SHARES, TermFields, given, sentence, where_field};
use crate::{
    browser::environment::EnvironmentContext,
    components::{Dialogs, Field, Form, Modal, Presets},
    model::{
        audience::limited,
        bulk::Selection,
        plan::{self, WriteRequest},
    },
};

pub fn engage_bulk(chosen: Selection) -> AnyView {
    let reason = RwSignal::new(String::new());
    let navigate = use_navigate();
    let fields = TermFields::new("100%".into(), "1h", AtExpiry::Release);
    let names: Vec<Name> = chosen
        .offered
        .iter()
        .map(|(name, _)| name.clone())
        .collect();
    let instances = EnvironmentContext::from_context().instances_of(&names);
    let selector = RwSignal::new(Labels::default());
    let place = where_field(&instances, selector);
    let chosen = StoredValue::new(chosen);
    let words = move || {
        let terms = fields.typed().terms()?;
        let chosen = chosen.read_value();
        let percent = terms.percent.get();
        let lasts = humanize(terms.lasts.duration());
        let selector = selector.read();
        let place = if selector.is_empty() {
            String::new()
        } else {
            format!(" {},", instances.affected(&selector))
        };
        Ok(format!(
            "Degrade {} of {} for {percent}% of their traffic,{place} for {lasts}.",
            chosen.reach(),
            chosen.environment
        ))
    };
    let write = move || {
        Ok(chosen
            .read_value()
            .write(fields.typed().terms()?, selector.get(), &given(reason)?))
    };
    let done = move |receipt: BulkReceipt| {
        navigate(
            &links::bulk(&chosen.read_value().environment, &receipt.change.id),
            Default::default(),
        )
    };
    view! {
        <Modal title="Degrade several services">
            <Form act="Degrade them all" write done cancellable=true>
                {sentence(words)}
                {place}
                <Presets label="Reason" name="reason" value=reason presets=REASONS placeholder="Or say it in your own words" wide=true />
                <Presets label="Share" name="percent" value=fields.share presets=SHARES />
                <Presets label="For" name="for" value=fields.lasts presets=DURATIONS placeholder="90m" />
                <p class="dim">{AtExpiry::PAGING_NOTE}</p>
            </Form>
        </Modal>
    }
    .into_any()
}

/// Confirms the release of a bulk change's `engaged` overrides, and then opens its receipt.
pub fn undo_bulk(environment: &Name, id: &str, engaged: u32) -> AnyView {
    let dialogs = Dialogs::from_context();
    let navigate = use_navigate();
    let reason = RwSignal::new(String::new());
    let page = links::bulk(environment, id);
    let path = format!("{page}/release");
    let write = move || {
        let body = json!({ "reason": plan::optional(&reason.get()) });
        Ok(WriteRequest::new("POST", &path, body))
    };
    let done = move |_: Value| {
        navigate(&page, Default::default());
        dialogs.close();
    };
    let words = format!(
        "Release the {} of this bulk change. All other overrides stay.",
        count(engaged, "override")
    );
    view! {
        <Modal title="Undo the bulk change">
            <Form act="Undo the bulk change" write done cancellable=true>
                <p class="sentence">{words}</p>
                <Field label="Reason (optional)" name="reason" value=reason first=true />
            </Form>
        </Modal>
    }
    .into_any()
}

/// Confirms an override on every caller of one service, and then opens its receipt.
pub fn engage_callers(wanted: CallersOf, callers: &[Name]) -> AnyView {
    let context = EnvironmentContext::from_context();
    let navigate = use_navigate();
    let environment = context.environment.get();
    let instances = context.instances_of(callers);
    let selector = RwSignal::new(Labels::default());
    let reason = RwSignal::new("Dependency is failing".to_owned());
    let fields = TermFields::new("100%".into(), "1h", AtExpiry::Release);
    let callee = &wanted.service;
    let (act, what) = match wanted.kind {
        OverrideKind::ForceOpen => ("Open their breakers", "Refuse every call"),
        _ => ("Stop their retries", "Stop retries and hedges"),
    };
    let title = format!("Every caller of {callee}");
    let change = format!(
        "{what} to {callee} from {} in {environment}",
        listed(callers)
    );
    let place = where_field(&instances, selector);
    let words = move || {
        let lasts = humanize(fields.typed().terms()?.lasts.duration());
        Ok(format!(
            "{change}, {}, for {lasts}.",
            instances.affected(&selector.read())
        ))
    };
    let path = links::environment(&environment) + &wanted.route();
    let write = move || {
        let body = json!({ "for": fields.typed().terms()?.lasts, "reason": given(reason)? });
        Ok(WriteRequest::new(
            "POST",
            &path,
            limited(body, &selector.get().into()),
        ))
    };
    let done = move |receipt: BulkReceipt| {
        navigate(
            &links::bulk(&environment, &receipt.change.id),
            Default::default(),
        )
    };
    view! {
        <Modal title>
            <Form act class="danger" write done cancellable=true>
                {sentence(words)}
                {place}
                <Presets label="Reason" name="reason" value=reason presets=REASONS placeholder="Or say it in your own words" wide=true />
                <Presets label="For" name="for" value=fields.lasts presets=DURATIONS placeholder="90m" />
                <p class="dim">{AtExpiry::PAGING_NOTE}</p>
            </Form>
        </Modal>
    }
    .into_any()
}
