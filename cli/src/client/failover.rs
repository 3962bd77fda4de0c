//! Sends one request to whichever replica can answer it best.
//!
//! In an incident, a replica may be down, frozen or cut off from the database. So the replicas are
//! tried in turn, starting with the last one that answered. A replica that is slow and also fails
//! its readiness probe is skipped at first. A stale answer is used only if there is no other.

use std::collections::VecDeque;

use fusebox_api::{Problem, STALE_HEADER};
use fusebox_shared::text::root_cause;
use reqwest::{RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;

use super::{
    Client,
    decode::{self, DecodeError},
    server::Server,
};
use crate::{
    failure::{Failure, Outcome},
    output,
};

/// The result of sending a request to as many replicas as it took.
pub struct Sent<T> {
    pub result: Outcome<T>,
    /// Whether some replica may have acted on the request without confirming that it did.
    pub may_have_acted: bool,
}

/// What one replica replied.
enum Reply<T> {
    /// It gave an answer or a refusal that another replica would not improve on.
    Final(Outcome<T>),
    /// It gave an answer or a refusal, but could not confirm that it is up to date.
    Stale(Outcome<T>),
    /// The replica or its database is unavailable.
    Unavailable {
        failure: Failure,
        may_have_acted: bool,
    },
}

impl Client {
    /// Sends the request that `build` makes for each replica, until one gives an up-to-date reply.
    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        build: impl Fn(&Server) -> RequestBuilder,
    ) -> Sent<T> {
        let Some(token) = &self.token else {
            let message = "this command needs a token: set FUSEBOX_TOKEN, or pass --token. An admin can make one in \
                           the dashboard, under Admin.";
            return Sent {
                result: Err(Failure::Usage(message.into())),
                may_have_acted: false,
            };
        };
        let mut untried: VecDeque<usize> = (0..self.servers.len()).collect();
        untried.rotate_left(self.current.get());
        let mut skipped = VecDeque::new();
        let mut stale = None;
        let mut last_failure = Failure::Failed("no server answered".into());
        let mut may_have_acted = false;
        loop {
            let has_alternative = untried.len() > 1 || stale.is_some();
            let mut next = untried.pop_front();
            if next.is_none() && stale.is_none() {
                // A replica that is not ready may still answer in the end, so it is the last
                // resort.
                next = skipped.pop_front();
            }
            let Some(index) = next else { break };
            self.current.set(index);
            let server = self.server();
            let reply = tokio::select! {
                reply = self.send_once(build(server).bearer_auth(token)) => reply,
                () = server.until_not_ready(), if has_alternative => {
                    may_have_acted = true;
                    skipped.push_back(index);
                    continue;
                }
            };
            match reply {
                Reply::Final(result) => {
                    return Sent {
                        result,
                        may_have_acted,
                    };
                }
                Reply::Stale(result) => stale = Some((index, result)),
                Reply::Unavailable {
                    failure,
                    may_have_acted: this_may_have_acted,
                } => {
                    may_have_acted |= this_may_have_acted;
                    last_failure = failure;
                }
            }
        }
        if let Some((index, result)) = stale {
            self.current.set(index);
            self.warn_of_stale_answer();
            return Sent {
                result,
                may_have_acted,
            };
        }
        Sent {
            result: Err(last_failure),
            may_have_acted,
        }
    }

    fn warn_of_stale_answer(&self) {
        if !self.has_stale_answer.replace(true) {
            output::note(&format!(
                "fusebox: this may be out of date. {} cannot catch up with its database, so it does not know what \
                 has been changed through other servers.",
                self.server().origin()
            ));
        }
    }

    async fn send_once<T: DeserializeOwned>(&self, request: RequestBuilder) -> Reply<T> {
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => return self.unreachable(&error),
        };
        let status = response.status();
        let is_stale = response.headers().contains_key(STALE_HEADER);
        let body = match response.bytes().await {
            Ok(body) => body,
            Err(error) => return self.unreachable(&error),
        };
        let decoded = if status.is_success() {
            self.decode::<T>(&body).map(Ok)
        } else {
            self.decode::<Box<Problem>>(&body).map(Err)
        };
        match decoded {
            Err(error) => Reply::Unavailable {
                failure: self.undecodable(status, error),
                may_have_acted: true,
            },
            Ok(Err(problem)) if problem.status == 503 => {
                let may_have_acted = problem.code == "unconfirmed";
                Reply::Unavailable {
                    failure: Failure::Refused(problem),
                    may_have_acted,
                }
            }
            Ok(result) if is_stale => Reply::Stale(result.map_err(Failure::Refused)),
            Ok(result) => Reply::Final(result.map_err(Failure::Refused)),
        }
    }

    fn unreachable<T>(&self, error: &reqwest::Error) -> Reply<T> {
        let message = format!(
            "cannot reach Fusebox at {}: {}",
            self.server().origin(),
            root_cause(error)
        );
        let was_never_sent = error.is_connect() || error.is_builder();
        Reply::Unavailable {
            failure: Failure::Failed(message),
            may_have_acted: !was_never_sent,
        }
    }

    fn undecodable(&self, status: StatusCode, error: DecodeError) -> Failure {
        let server = self.server().origin();
        Failure::Failed(match error {
            DecodeError::UnknownVariant(variant) => format!(
                "{server} answered with \"{variant}\", which this command line does not know. Upgrade the command line."
            ),
            DecodeError::NotFusebox => {
                format!(
                    "{server} answered {status}, but it does not seem to be a Fusebox server. Check FUSEBOX_URL."
                )
            }
        })
    }

    /// Decodes a response's body, and warns once about each item that had to be left out of it.
    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, DecodeError> {
        let (value, left_out) = decode::from_json(body)?;
        for item in left_out {
            if self.left_out.borrow_mut().insert(item.clone()) {
                output::note(&format!(
                    "fusebox: left out {item}, which only a newer command line can show"
                ));
            }
        }
        Ok(value)
    }
}
