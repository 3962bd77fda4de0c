//! One browser tab, driven by what a person sees: labels and text.

use std::time::{Duration, Instant};

use fantoccini::{
    Client,
    actions::{InputSource, KeyAction, KeyActions, MOUSE_BUTTON_LEFT, PointerAction, TouchActions},
    elements::Element,
    error::CmdError,
    key::Key,
};
use serde_json::Value;

use super::chromium::Chromium;
use crate::rig::{PASSWORD, PATIENCE, Server, until};

/// Under this key, WebDriver gives the id of an element that a script returns.
const ELEMENT_KEY: &str = "element-6066-11e4-a52e-4f735466cecf";
const MAX_TAB_STOPS: usize = 150;

#[derive(Clone, Copy, PartialEq)]
pub enum Screen {
    Desk,
    Phone,
    /// A phone whose text is set to 200%.
    LargeTextPhone,
    /// A desk's screen whose text is set to 200%. Every control is reached with the Tab key.
    LargeTextKeyboard,
}

pub struct Tab {
    pub client: Client,
    screen: Screen,
    _chromium: Chromium,
}

impl Tab {
    pub async fn open(screen: Screen, url: &str) -> Self {
        let (phone, text_px) = match screen {
            Screen::Desk => (None, 16),
            Screen::Phone => (Some((390, 750)), 16),
            Screen::LargeTextPhone => (Some((390, 750)), 32),
            Screen::LargeTextKeyboard => (None, 32),
        };
        let chromium = Chromium::start(phone, text_px).await.unwrap();
        chromium.client.goto(url).await.unwrap();
        Self {
            client: chromium.client.clone(),
            screen,
            _chromium: chromium,
        }
    }

    /// Adds a user named for `role`, opens `path`, and signs in there.
    pub async fn signed_in(screen: Screen, server: &Server, role: &str, path: &str) -> Self {
        server.admin.add_user(role, role).await;
        let tab = Self::open(screen, &format!("{}{path}", server.url)).await;
        tab.sign_in(role).await;
        tab
    }

    pub async fn sign_in(&self, name: &str) {
        self.sees("main h1", "Sign in").await;
        self.fill("Name", name).await;
        self.fill("Password", PASSWORD).await;
        self.press("Sign in").await;
        self.sees("header", "Live").await;
    }

    pub async fn script(&self, script: &str, argument: &str) -> Value {
        self.client
            .execute(script, vec![argument.into()])
            .await
            .unwrap()
    }

    /// The visible text of everything that matches `selector`.
    pub async fn text(&self, selector: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])].map(it => it.innerText).join('\\n')";
        self.script(script, selector).await.as_str().unwrap().into()
    }

    pub async fn sees(&self, selector: &str, words: &str) {
        println!("looking in {selector} for {words}");
        until(
            async || self.text(selector).await,
            |text| text.contains(words),
        )
        .await;
    }

    /// Whether a page has been drawn, with nothing still loading, and has no element of this one
    /// tag or `.class`.
    ///
    /// A misspelt selector would match nothing too, so it must be one that the dashboard's styles
    /// mention.
    pub async fn is_drawn_without(&self, selector: &str) -> bool {
        let script = r"
            const selector = arguments[0];
            if (!document.querySelector('main h1') || document.querySelector('.loading')) return false;
            const rules = [...document.styleSheets].flatMap(sheet => [...sheet.cssRules]);
            const styled = rules.flatMap(rule => rule.selectorText?.match(/\.?[a-z][\w-]*/g) ?? []);
            return styled.includes(selector) ? !document.querySelector(selector) : null";
        let answer = self.script(script, selector).await;
        answer
            .as_bool()
            .unwrap_or_else(|| panic!("the dashboard has no such tag or class: {selector}"))
    }

    pub async fn sees_no(&self, selector: &str) {
        println!("waiting for a page without {selector}");
        until(
            async || self.is_drawn_without(selector).await,
            |is_so| *is_so,
        )
        .await;
    }

    /// Waits for an element that is shown and enabled, in the dialog if one is open, and scrolls to
    /// it as a person would.
    async fn find(&self, path: &str) -> Value {
        let script = "
            const dialog = document.querySelector('dialog');
            // A dialog ignores taps for a moment after it opens.
            if (dialog && (!dialog.open || dialog.getAnimations({ subtree: true }).length > 0)) return null;
            const found = document.evaluate((dialog ? '//dialog' : '') + arguments[0], document, null, 7);
            const all = Array.from({ length: found.snapshotLength }, (_, index) => found.snapshotItem(index));
            const usable = all.find(element => element.checkVisibility() && !element.disabled);
            usable?.scrollIntoView({ block: 'center' });
            return usable ?? null";
        let began = Instant::now();
        loop {
            let found = self.script(script, path).await;
            if !found.is_null() {
                return found;
            }
            assert!(
                began.elapsed() < PATIENCE,
                "nothing is at {path}\n{}",
                self.text("body").await
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Acts once. An error of the driver's fails the test, because it means that a person could not
    /// have done this either: something covers the control, for example.
    async fn with(&self, path: &str, act: impl AsyncFn(Element) -> Result<(), CmdError>) {
        loop {
            let found = self.find(path).await;
            let id = found[ELEMENT_KEY].as_str().unwrap().to_owned();
            match act(Element::from_element_id(self.client.clone(), id.into())).await {
                Ok(()) => return,
                // The page was replaced after the element was found, so nothing has been done yet.
                Err(error) if error.is_stale_element_reference() => {}
                Err(error) => panic!("{path}: {error}\n{}", self.text("body").await),
            }
        }
    }

    fn control(label: &str) -> String {
        format!(
            "//*[self::button or self::a or self::summary][@aria-label=\"{label}\" or normalize-space()=\"{label}\"]"
        )
    }

    async fn type_keys(&self, text: &str) {
        let mut keys = KeyActions::new("keyboard".into());
        for value in text.chars() {
            keys = keys
                .then(KeyAction::Down { value })
                .then(KeyAction::Up { value });
        }
        self.client.perform_actions(keys).await.unwrap();
    }

    /// Presses the Tab key until a control at `path` has the focus, and checks that it is in sight.
    async fn tab_to(&self, path: &str) {
        let script = "
            const focused = document.activeElement;
            const found = document.evaluate(arguments[0], document, null, 7);
            const all = Array.from({ length: found.snapshotLength }, (_, index) => found.snapshotItem(index));
            if (!all.includes(focused)) return null;
            const box = focused.getClientRects()[0];
            const y = Math.max(0, box.y) + Math.min(box.height / 2, 20);
            return focused.contains(document.elementFromPoint(box.x + Math.min(box.width / 2, 20), y))";
        self.find(path).await;
        for _ in 0..MAX_TAB_STOPS {
            if let Some(is_in_sight) = self.script(script, path).await.as_bool() {
                return assert!(is_in_sight, "{path} has the focus, but is out of sight");
            }
            self.type_keys(&Key::Tab).await;
        }
        panic!("the Tab key does not reach {path}");
    }

    pub async fn press(&self, label: &str) {
        if self.screen == Screen::LargeTextKeyboard {
            self.tab_to(&Self::control(label)).await;
            return self.type_keys(&Key::Enter).await;
        }
        self.with(&Self::control(label), async |element| element.click().await)
            .await;
    }

    pub async fn fill(&self, label: &str, text: &str) {
        let path = format!(
            "//*[self::input or self::textarea][@aria-label=\"{label}\" or ../span=\"{label}\"]"
        );
        if self.screen == Screen::LargeTextKeyboard {
            self.tab_to(&path).await;
        }
        self.with(&path, async |field| {
            field.send_keys(&format!("\u{e009}a\u{e000}{text}")).await
        })
        .await;
    }

    pub async fn choose(&self, label: &str, value: &str) {
        let path = format!("//select[../span=\"{label}\"]");
        if self.screen == Screen::LargeTextKeyboard {
            self.tab_to(&path).await;
            self.type_keys(&Key::Home).await;
            for _ in 0..MAX_TAB_STOPS {
                if self.script("return document.activeElement.value", "").await == value {
                    return;
                }
                self.type_keys(&Key::Down).await;
            }
            panic!("the arrow keys do not reach {value} in {label}");
        }
        self.with(&path, async |field| field.select_by_value(value).await)
            .await;
    }

    /// Where a finger would tap a control, which must be on the screen without scrolling and 44 px
    /// tall.
    pub async fn spot(&self, label: &str) -> (f64, f64) {
        let script = "
            const root = document.querySelector('dialog') ? '//dialog' : '';
            const it = document.evaluate(root + arguments[0], document, null, 9).singleNodeValue;
            const box = it?.getBoundingClientRect();
            const spot = box && [box.x + box.width / 2, box.y + box.height / 2];
            return spot && box.height >= 44 && it.contains(document.elementFromPoint(...spot)) ? spot : null";
        let spot = until(
            async || self.script(script, &Self::control(label)).await,
            Value::is_array,
        )
        .await;
        serde_json::from_value(spot).unwrap()
    }

    pub async fn tap(&self, (x, y): (f64, f64), times: usize) {
        let mut touches = TouchActions::new("finger".into());
        for _ in 0..times {
            touches = (touches.then(PointerAction::MoveTo {
                duration: None,
                x,
                y,
            }))
            .then(PointerAction::Down {
                button: MOUSE_BUTTON_LEFT,
            })
            .then(PointerAction::Up {
                button: MOUSE_BUTTON_LEFT,
            })
            .pause(Duration::from_millis(120));
        }
        self.client.perform_actions(touches).await.unwrap();
    }
}
