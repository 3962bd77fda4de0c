//! Lets a handler tell its connection what to do once the response has been sent.

/// A handler puts this in the extensions of its response, to say what the connection does next.
#[derive(Clone, Copy)]
pub enum AfterResponse {
    /// Waits for an agent's next message. Only for a request whose body has been read to its end.
    Park,
    /// Carries this answer's body until it closes.
    Stream,
}
