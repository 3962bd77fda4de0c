//! Describes how much of each quota a service's fleet is using, and who is being limited.

use fusebox_shared::{
    Name,
    quota::QuotaId,
    text::{count, figure},
    wire,
};

wire! {
    /// One quota, or one key of it, over the last few seconds. Rates are in tokens a second.
    pub struct Quota {
        pub quota: QuotaId,
        /// Whether each key has the whole rate. If so, a null key means the requests that have none.
        pub per_key: bool,
        pub rate: f64,
        /// What the instances were asked for, including what they refused.
        pub demand: f64,
        pub used: f64,
        /// The number of instances that are asking for shares. Only they are in these figures.
        pub instances: u32,
        /// How many of those are refusing some of their demand.
        pub limited_count: u32,
        /// The three that refuse most.
        pub limited: Vec<LimitedInstance>,
    }

    pub struct LimitedInstance {
        pub name: Name,
        pub refused: f64,
    }
}

impl Quota {
    /// Says what the quota is on, in words that can follow "on".
    pub fn subject(&self) -> String {
        match (&self.quota.dependency, &self.quota.key) {
            (Some(name), _) => format!("calls to {name}"),
            (None, Some(key)) => format!("requests with the key {key}"),
            (None, None) if self.per_key => "requests with no key".into(),
            (None, None) => "requests".into(),
        }
    }

    /// Says how much is used and who is being limited, in full sentences.
    pub fn sentences(&self) -> String {
        let [used, rate, demand] = [self.used, self.rate, self.demand].map(figure);
        let instances = count(self.instances, "instance");
        let usage = format!("{used}/s of {rate}/s is in use on {instances}.");
        if self.limited.is_empty() {
            return usage + " Nothing is being refused.";
        }
        let named: Vec<String> = self
            .limited
            .iter()
            .map(|own| format!("{} refuses {}/s", own.name, figure(own.refused)))
            .collect();
        let others = match self.limited_count.saturating_sub(named.len() as u32) {
            0 => String::new(),
            more => format!(", and {more} more refuse less"),
        };
        format!(
            "{usage} Demand is {demand}/s: {}{others}.",
            named.join(", ")
        )
    }
}
