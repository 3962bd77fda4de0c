//! The charts' time range is kept in the page's address, so that a link or a reload shows the same
//! view. A zoom is kept beside the range that it was taken from, so that there is a way back.

use fusebox_shared::{Time, quantity};

use crate::model::url::Query;

pub const RANGES: [&str; 8] = ["5m", "15m", "1h", "6h", "1d", "3d", "7d", "30d"];
const DEFAULT_RANGE: &str = "15m";
/// A range that would end less than this long ago follows the present instead.
const LIVE_MARGIN: i64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Zoom {
    pub from: Time,
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TimeRange {
    /// The length of the range, such as "15m".
    pub last: String,
    /// The end of the range. It is empty while the range follows the present.
    pub until: String,
    /// If there is a zoom, it is shown in place of the range.
    pub zoom: Option<Zoom>,
}

impl TimeRange {
    pub fn of(address: &Query) -> Self {
        let time = |key| address.get(key).parse().ok();
        let zoom = time("from").zip(time("to"));
        Self {
            last: match address.get("range") {
                "" => DEFAULT_RANGE.into(),
                last => last.into(),
            },
            until: address.get("until").into(),
            zoom: zoom
                .filter(|(from, until)| from < until)
                .map(|(from, until)| Zoom { from, until }),
        }
    }

    /// Writes the range into a page's address.
    pub fn held_in(&self, address: Query) -> Query {
        let ends = self
            .zoom
            .map(|zoom| (zoom.from.to_string(), zoom.until.to_string()));
        let (from, to) = ends.unwrap_or_default();
        address
            .with("range", &self.last)
            .with("until", &self.until)
            .with("from", &from)
            .with("to", &to)
    }

    /// Returns the query that asks the API for this range.
    pub fn request(&self) -> Query {
        let query = Query::default();
        match self.zoom {
            Some(Zoom { from, until }) => query
                .with("last", &format!("{}s", until.since(from).as_secs()))
                .with("until", &until.to_string()),
            None => query
                .with("last", &self.last)
                .with("until", &self.until)
                .with("fit", "true"),
        }
    }

    pub fn is_live(&self) -> bool {
        self.until.is_empty() && self.zoom.is_none()
    }

    /// Moves what is shown by half its length. `direction` is -1 for earlier, or 1 for later.
    pub fn shift(&mut self, direction: i64, now: Time) {
        let whole_seconds = |millis: i64| millis / 1000 * 1000;
        if let Some(Zoom { from, until }) = &mut self.zoom {
            let distance = direction * (until.0 - from.0) / 2;
            let distance = whole_seconds(distance.min(now.0 - until.0));
            from.0 += distance;
            until.0 += distance;
            return;
        }
        let length = quantity::duration(&self.last).map_or(0, |length| length.as_millis() as i64);
        let until = whole_seconds(self.until.parse().unwrap_or(now).0 + direction * length / 2);
        self.until = if until < now.0 - LIVE_MARGIN {
            Time(until).to_string()
        } else {
            String::new()
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ZOOM: Zoom = Zoom {
        from: Time(60_000),
        until: Time(180_000),
    };

    #[test]
    fn a_zoom_survives_the_address_and_leaves_the_range_to_go_back_to() {
        let address = Query::parse("?range=1h&dependency=db");
        let mut range = TimeRange::of(&address);
        assert_eq!(range.request().at(""), "?fit=true&last=1h");

        range.zoom = Some(ZOOM);
        let zoomed = Query::parse(&range.held_in(address.clone()).at(""));
        let mut range = TimeRange::of(&zoomed);
        assert_eq!(
            range.request().at(""),
            "?last=120s&until=1970-01-01T00%3A03%3A00Z"
        );

        range.zoom = None;
        assert_eq!(range.held_in(zoomed).at(""), address.at(""));
    }

    #[test]
    fn a_range_moves_by_half_its_length_and_never_into_the_future() {
        let now = Time(3_600_000);
        let mut range = TimeRange::of(&Query::parse("?range=10m"));
        range.shift(-1, now);
        assert_eq!(range.until, "1970-01-01T00:55:00Z");
        range.shift(1, now);
        assert!(range.is_live());

        range.zoom = Some(ZOOM);
        range.shift(-1, now);
        assert_eq!(range.zoom.map(|zoom| zoom.from), Some(Time(0)));
        range.shift(1, Time(130_000));
        assert_eq!(range.zoom.map(|zoom| zoom.until), Some(Time(130_000)));
    }
}
