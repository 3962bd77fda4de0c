//! These modules engage, change and release overrides. Each action has a confirmation, and then
//! shows its receipt.

mod active;
mod dialog;
mod forms;
mod receipt;
pub mod relief;
mod steps;
mod switch;

pub use active::{OverrideActions, OverrideFacts, OverrideLine};
pub use forms::{Pace, engage, engage_bulk, release, undo_bulk};
pub use receipt::{ReceiptView, step};
pub use relief::relief;
pub use steps::stepping;
pub use switch::{engage_button, release_switch};
