//! One browser tab, driven by what a person sees: labels and text.

use std::time::{Duration, Instant};

use fantoccini::{
    Client, Locator,
    actions::{InputSource, MOUSE_BUTTON_LEFT, PointerAction, TouchActions},
    elements::Element,
};
use serde_json::Value;

use super::chromium::Chromium;
use crate::rig::{PASSWORD, PATIENCE, Server, until};

#[derive(Clone, Copy, PartialEq)]
pub enum Screen {
    Desk,
    Phone,
}

pub struct Tab {
    pub client: Client,
    _chromium: Chromium,
}

impl Tab {
    pub async fn open(screen: Screen, url: &str) -> Self {
        let chromium = Chromium::start((screen == Screen::Phone).then_some((390, 750))).await.unwrap();
        chromium.client.goto(url).await.unwrap();
        Self { client: chromium.client.clone(), _chromium: chromium }
    }

    /// Adds a user named for `role`, opens `path`, and signs in there.
    pub async fn signed_in(screen: Screen, server: &Server, role: &str, path: &str) -> Self {
        server.admin.add_user(role, role).await;
        let tab = Self::open(screen, &format!("{}{path}", server.url)).await;
        tab.fill("Name", role).await;
        tab.fill("Password", PASSWORD).await;
        tab.press("Sign in").await;
        tab.sees("header", "Live").await;
        tab
    }

    pub async fn script(&self, script: &str, argument: &str) -> Value {
        self.client.execute(script, vec![argument.into()]).await.unwrap()
    }

    /// The visible text of everything that matches `selector`.
    pub async fn text(&self, selector: &str) -> String {
        let script =
            "return [...document.querySelectorAll(arguments[0])].map(it => it.innerText).join('\\n')";
        self.script(script, selector).await.as_str().unwrap().into()
    }

    pub async fn sees(&self, selector: &str, words: &str) {
        println!("looking in {selector} for {words}");
        until(async || self.text(selector).await, |text| text.contains(words)).await;
    }

    pub async fn sees_no(&self, selector: &str) {
        until(async || self.text(selector).await, String::is_empty).await;
    }

    /// Tries until it works, because the page may still be loading or a dialog settling.
    async fn with(&self, path: &str, act: impl AsyncFn(Element) -> Result<(), fantoccini::error::CmdError>) {
        let began = Instant::now();
        loop {
            let scope = if self.text("dialog").await.is_empty() { "" } else { "//dialog" };
            let outcome = match self.client.find(Locator::XPath(&format!("{scope}{path}"))).await {
                Ok(element) => act(element).await,
                Err(error) => Err(error),
            };
            let Err(error) = outcome else { return };
            assert!(began.elapsed() < PATIENCE, "{path}: {error}\n{}", self.text("body").await);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    fn control(label: &str) -> String {
        format!(
            "//*[self::button or self::a or self::summary][@aria-label=\"{label}\" or normalize-space()=\"{label}\"]"
        )
    }

    pub async fn press(&self, label: &str) {
        // The driver would scroll it only as far as under a bar that sticks.
        let click = async |element: Element| {
            let reveal = "arguments[0].scrollIntoView({ block: 'nearest' })";
            self.client.execute(reveal, vec![serde_json::json!(element)]).await?;
            element.click().await
        };
        self.with(&Self::control(label), click).await;
    }

    pub async fn fill(&self, label: &str, text: &str) {
        let path =
            format!("//*[self::input or self::textarea][@aria-label=\"{label}\" or ../span=\"{label}\"]");
        self.with(&path, async |field| field.send_keys(&format!("\u{e009}a\u{e000}{text}")).await).await;
    }

    pub async fn choose(&self, label: &str, value: &str) {
        let path = format!("//select[../span=\"{label}\"]");
        // While a dialog settles, the driver would change the field and silently send no event.
        let settled = async || self.script("return document.getAnimations().length", "").await;
        let select = async |field: Element| {
            until(settled, |running| running == 0).await;
            field.select_by_value(value).await
        };
        self.with(&path, select).await;
    }

    /// Where a finger would tap a control, which must be on the screen without scrolling and 44 px tall.
    pub async fn spot(&self, label: &str) -> (f64, f64) {
        let script = "
            const root = document.querySelector('dialog') ? '//dialog' : '';
            const it = document.evaluate(root + arguments[0], document, null, 9).singleNodeValue;
            const box = it?.getBoundingClientRect();
            const spot = box && [box.x + box.width / 2, box.y + box.height / 2];
            return spot && box.height >= 44 && it.contains(document.elementFromPoint(...spot)) ? spot : null";
        let spot = until(async || self.script(script, &Self::control(label)).await, Value::is_array).await;
        serde_json::from_value(spot).unwrap()
    }

    pub async fn tap(&self, (x, y): (f64, f64), times: usize) {
        let mut touches = TouchActions::new("finger".into());
        for _ in 0..times {
            touches = (touches.then(PointerAction::MoveTo { duration: None, x, y }))
                .then(PointerAction::Down { button: MOUSE_BUTTON_LEFT })
                .then(PointerAction::Up { button: MOUSE_BUTTON_LEFT })
                .pause(Duration::from_millis(120));
        }
        self.client.perform_actions(touches).await.unwrap();
    }
}
