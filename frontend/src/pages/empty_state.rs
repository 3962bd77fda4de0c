//! When an environment has no services, or a service has no agents, these panels explain how to add
//! one.

use fusebox_shared::Name;
use leptos::prelude::*;

use crate::components::Copyable;

const POLICY: &str = "service: checkout
switches:
  recommendations: { kind: brownout, users_lose: Product suggestions }";

fn server() -> String {
    window().location().origin().unwrap_or_default()
}

#[component]
pub fn AddService(environment: Name) -> impl IntoView {
    let apply = format!(
        "export FUSEBOX_URL={} FUSEBOX_ENV={environment}\nfusebox apply checkout.yaml --reason 'First policy'",
        server()
    );
    view! {
        <div class="teach panel padded">
            <h2>{format!("No service is in {environment} yet")}</h2>
            <p>"Press Add service to write its policy here. Or name its switches in a file, "<code>"checkout.yaml"</code>":"</p>
            <Copyable text=POLICY />
            <p>"Put "<a href="/admin/tokens">"an editor token"</a>" in "<code>"FUSEBOX_TOKEN"</code>", and apply the file:"</p>
            <Copyable text=apply />
            <p>"The service then appears here, and its page shows how to connect an agent."</p>
        </div>
    }
}

#[component]
pub fn ConnectAgent(environment: Name, service: Name, switch: Option<Name>) -> impl IntoView {
    let variables = format!(
        "FUSEBOX_URL={}\nFUSEBOX_ENV={environment}\nFUSEBOX_TOKEN=…",
        server()
    );
    let code = format!(
        "let agent = fusebox_agent::Agent::builder(\"{service}\").start().await?;\n\
         // Take no traffic until agent.is_ready(): before that it knows no kill switch.\n\
         if agent.switch(\"{}\").allows_for(&user_id) {{ /* the full path */ }}",
        switch.as_deref().unwrap_or("recommendations")
    );
    view! {
        <div class="teach padded">
            <p>"No agent is connected. Create "<a href="/admin/tokens">"an agent token"</a>", and give the service these variables:"</p>
            <Copyable text=variables />
            <p>"Then start the agent, and check a switch where it matters:"</p>
            <Copyable text=code />
        </div>
    }
}
