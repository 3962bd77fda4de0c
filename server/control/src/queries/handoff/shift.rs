//! The part of a report that comes from history. On a large fleet it takes seconds, so one task reads it for everyone
//! who asks, and no more than a tenth of the time.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fusebox_api::{Figure, Item, Sparkline};
use fusebox_domain::handoff::{quiet::Shift, timeline};
use fusebox_host::clock::now;
use fusebox_shared::{Name, Time, text::listed, time::spoken};
use fusebox_store as store;
use fusebox_store::history;
use fusebox_telemetry::{Cells, DAY, HOUR, MINUTE, STEP, Sheet, Subject, floor, stretch::Stretch};
use parking_lot::Mutex;
use tokio::{task::spawn_blocking, time::timeout};

use crate::{app::App, registry::Live, telemetry::stretch};

const WIDTHS: [i64; 6] = [MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY];
const MOST_STEPS: i64 = 72;
const LONGEST_READ: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Shifts(Mutex<HashMap<Name, Arc<Slot>>>);

#[derive(Default)]
struct Slot {
    turn: tokio::sync::Mutex<()>,
    last: Mutex<Option<Arc<Read>>>,
}

pub struct Read {
    from: Time,
    fresh_until: i64,
    pub breakers: Vec<Item>,
    pub quiet: Vec<Item>,
    pub gaps: Vec<String>,
}

impl Shifts {
    /// The last reading, if a newer one is not ready within `patience`.
    pub async fn read(
        &self,
        app: &Arc<App>,
        environment: &Name,
        from: Time,
        patience: Duration,
    ) -> Option<Arc<Read>> {
        let slot = self.0.lock().entry(environment.clone()).or_default().clone();
        let (app, environment, shared) = (app.clone(), environment.clone(), slot.clone());
        let refresh = tokio::spawn(async move {
            let _turn = shared.turn.lock().await;
            if shared.last.lock().as_ref().is_none_or(|last| last.from != from || now().0 > last.fresh_until)
            {
                let read = Arc::new(read_all(&app, &environment, from).await);
                *shared.last.lock() = Some(read);
            }
        });
        let _ = timeout(patience, refresh).await;
        slot.last.lock().clone().filter(|last| last.from == from)
    }
}

async fn read_all(app: &App, environment: &Name, from: Time) -> Read {
    let (began, services) = (now(), app.registry.services(environment));
    let mut read = Read { from, fresh_until: 0, breakers: Vec::new(), quiet: Vec::new(), gaps: Vec::new() };
    let mut partial = Vec::new();
    for live in services.iter().filter(|live| live.is_listed()) {
        let Ok(Ok((breakers, quiet, heard_ms))) =
            timeout(LONGEST_READ, read_one(app, live.clone(), from.0, began.0)).await
        else {
            read.gaps.push(
                "History cannot be read, so breakers' episodes and what is quietly wrong may be missing."
                    .into(),
            );
            break;
        };
        read.breakers.extend(breakers);
        read.quiet.extend(quiet);
        // Reports are some seconds behind.
        let unheard = began.0 - from.0 - heard_ms as i64;
        partial.extend((unheard > MINUTE.max((began.0 - from.0) / 10)).then_some(&live.id.name));
    }
    read.quiet.sort_by_key(|it| it.matter);
    read.gaps.extend(
        (!partial.is_empty())
            .then(|| format!("Over a tenth of this shift has no data for {}.", listed(partial))),
    );
    if began.0 - from.0 > history::SPANS_KEPT {
        read.gaps.push(format!(
            "Breakers' episodes go back only {}.",
            spoken(Duration::from_millis(history::SPANS_KEPT as u64))
        ));
    }
    Read { fresh_until: now().0 + STEP.max(10 * (now().0 - began.0)), ..read }
}

async fn read_one(
    app: &App,
    live: Arc<Live>,
    from: i64,
    until: i64,
) -> store::Result<(Vec<Item>, Vec<Item>, u64)> {
    let rows = stretch::rows(app, &live.id, from - DAY..until).await?;
    let spans = {
        let db = &mut *app.telemetry.history.snapshot().await?;
        let mut spans = history::spans(db, &live.id, "", from..until, history::MOST_SPANS).await?;
        spans
            .extend(history::cursors(db, &live.id).await?.open_spans().filter(|it| it.until > from).cloned());
        spans
    };
    let digest = move || {
        // Whole hours are read from a block's totals alone.
        let [before, during] = [floor(from - DAY + HOUR, HOUR)..from, from..until]
            .map(|range| Stretch::of(&rows, range, |_| true));
        let draw = |subject, split| sketch(&rows, from..until, subject, split);
        let (current, assessment) = (live.current(), live.watch.assessment());
        let shift = Shift {
            id: &live.id,
            during: &during,
            before: &before,
            policy: current.rules(),
            statuses: &assessment.slos,
            draw: &draw,
        };
        (timeline::breakers(&live.id, spans), shift.findings(), during.heard_ms)
    };
    spawn_blocking(digest).await.map_err(|error| std::io::Error::other(error).into())
}

fn sketch(
    rows: &[fusebox_telemetry::row::Row],
    range: std::ops::Range<i64>,
    subject: Subject,
    split: fn(&Cells) -> (u64, u64),
) -> Sparkline {
    let width =
        WIDTHS.into_iter().find(|width| range.end - range.start <= width * MOST_STEPS).unwrap_or(30 * DAY);
    let (mut sheet, first) = (Sheet::new(width), floor(range.start, width));
    rows.iter().for_each(|row| row.add_to(&mut sheet, |it| *it == subject, range.clone()));
    let gaps = vec![None; ((range.end - first) / width + 1) as usize];
    let mut line = Sparkline { all: gaps.clone(), bad: gaps };
    for (start, _, cells) in
        sheet.read(|_| true, first..range.end).into_iter().filter(|(.., it)| it.or_zero(Figure::Heard) > 0)
    {
        let ((all, bad), step) = (split(&cells), ((start - first) / width) as usize);
        let rate =
            |count: u64| Some((count as f32 * 1e5 / cells.or_zero(Figure::Spanned) as f32).round() / 100.0);
        (line.all[step], line.bad[step]) = (rate(all), rate(bad));
    }
    line
}
