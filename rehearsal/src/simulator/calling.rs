//! The outbound half of a simulated service. It drives the engine's [`Execution`] with simulated
//! requests and timers, just as the agent drives it with real ones, and decides nothing itself.

use std::time::Duration;

use fastrand::Rng;
use fusebox_engine::{CallOptions, DependencyState, Execution, Host, Leg, Step, Tick};

use super::{
    Event, Simulator,
    serving::{Reply, RequestId},
};

slotmap::new_key_type! { pub struct CallId; }

/// What a call means for the request that made it. The variants go from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallResult {
    Full,
    Degraded,
    Failed,
}

pub struct Call {
    /// The inbound request that makes this call.
    parent: RequestId,
    edge: usize,
    instance: usize,
    execution: Execution,
    /// A scheduled event cannot be taken back, so a timer for any other moment is ignored.
    timer_at: Tick,
    /// The requests in flight, indexed by [`Leg`].
    requests: [Option<RequestId>; 2],
    /// The last reply was marked as degraded.
    is_degraded: bool,
}

struct SimulatedHost<'a> {
    call: CallId,
    rng: &'a mut Rng,
}

impl Host for SimulatedHost<'_> {
    type Waker = CallId;

    fn waker(&mut self) -> CallId {
        self.call
    }

    fn random(&mut self) -> f64 {
        self.rng.f64()
    }
}

impl Simulator {
    pub(super) fn start_call(&mut self, parent: RequestId, edge: usize) -> CallId {
        let request = &self.requests[parent];
        let instance = request.instance;
        let deadline = request
            .permit
            .as_ref()
            .map_or(Tick::NEVER, |permit| permit.deadline);
        let options = CallOptions {
            deadline,
            keyed: true,
            ..CallOptions::default()
        };
        let execution = Execution::begin(
            &mut self.edges[edge].states[instance],
            options,
            self.queue.now,
        );
        let id = self.calls.insert(Call {
            parent,
            edge,
            instance,
            execution,
            timer_at: Tick::NEVER,
            requests: [None, None],
            is_degraded: false,
        });
        self.poll_call(id);
        id
    }

    /// Gives a call's execution one input, and then wakes the queued calls that may go on.
    fn drive<T>(
        &mut self,
        id: CallId,
        input: impl FnOnce(
            &mut Execution,
            &mut DependencyState<CallId>,
            Tick,
            &mut SimulatedHost<'_>,
        ) -> T,
    ) -> T {
        let call = &mut self.calls[id];
        let state = &mut self.edges[call.edge].states[call.instance];
        let mut host = SimulatedHost {
            call: id,
            rng: &mut self.rng,
        };
        let output = input(&mut call.execution, state, self.queue.now, &mut host);
        while let Some(woken) = state.next_to_wake() {
            self.queue.push_immediate(Event::CallWoken(woken));
        }
        output
    }

    fn poll_call(&mut self, id: CallId) {
        let step = self.drive(id, |execution, state, now, host| {
            execution.poll(state, now, host)
        });
        self.follow(id, step);
    }

    fn follow(&mut self, id: CallId, step: Step) {
        let call = &self.calls[id];
        let edge = &self.edges[call.edge];
        match step {
            Step::Send {
                leg,
                timeout_at,
                wake_at,
                ..
            } => {
                let request = self.send_request(edge.callee, Some(id), timeout_at);
                self.calls[id].requests[leg as usize] = Some(request);
                self.set_timer(id, wake_at);
            }
            Step::Cancel { leg, .. } => {
                self.abandon_leg(id, leg);
                self.poll_call(id);
            }
            Step::Wait { until } => self.set_timer(id, until),
            Step::ReadBody { .. } => unreachable!("a simulated request has no body"),
            Step::Succeeded if call.is_degraded => self.return_call(id, CallResult::Degraded),
            Step::Succeeded => self.return_call(id, CallResult::Full),
            Step::Failed(cause) if call.execution.may_fall_back(cause) || !edge.is_required => {
                self.return_call(id, CallResult::Degraded);
            }
            Step::Failed(_) => self.return_call(id, CallResult::Failed),
        }
    }

    fn set_timer(&mut self, id: CallId, time: Tick) {
        let call = &mut self.calls[id];
        if call.timer_at != time {
            call.timer_at = time;
            self.queue.schedule(time, Event::CallTimer(id));
        }
    }

    pub(super) fn on_call_timer(&mut self, id: CallId) {
        if let Some(call) = self.calls.get_mut(id)
            && call.timer_at == self.queue.now
        {
            call.timer_at = Tick::NEVER;
            self.poll_call(id);
        }
    }

    pub(super) fn on_call_woken(&mut self, id: CallId) {
        if self
            .calls
            .get(id)
            .is_some_and(|call| call.execution.is_queued())
        {
            self.poll_call(id);
        }
    }

    pub(super) fn on_reply(&mut self, id: CallId, request: RequestId, reply: Reply) {
        let Some(call) = self.calls.get_mut(id) else {
            return;
        };
        let Some(leg) = Leg::BOTH
            .into_iter()
            .find(|leg| call.requests[*leg as usize] == Some(request))
        else {
            return;
        };
        call.requests[leg as usize] = None;
        call.is_degraded = reply.is_degraded;
        let retry_after = Duration::from_secs(reply.retry_after_s.into());
        let step = self.drive(id, |execution, state, now, host| {
            execution.complete(leg, reply.outcome, retry_after, state, now, host)
        });
        self.follow(id, step);
    }

    /// Tells the callee that nobody waits for this leg's request any more.
    fn abandon_leg(&mut self, id: CallId, leg: Leg) {
        if let Some(request) = self.calls[id].requests[leg as usize].take() {
            self.queue.push_immediate(Event::Abandoned(request));
        }
    }

    fn return_call(&mut self, id: CallId, result: CallResult) {
        self.queue
            .push_immediate(Event::CallReturned(self.calls[id].parent, result));
        self.close_call(id);
    }

    /// Removes a call, and cancels whatever it has in flight or in the queue.
    pub(super) fn close_call(&mut self, id: CallId) {
        if self
            .calls
            .get(id)
            .is_some_and(|call| call.execution.holds_permits())
        {
            for leg in Leg::BOTH {
                self.drive(id, |execution, state, now, host| {
                    execution.cancel(leg, state, now, host)
                });
                self.abandon_leg(id, leg);
            }
            self.drive(id, |execution, state, now, host| {
                execution.close(state, now, host)
            });
        }
        self.calls.remove(id);
    }
}
