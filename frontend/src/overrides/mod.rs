//! These modules engage, change and release overrides. Each action has a confirmation, and then
//! shows its receipt.

mod active;
mod bulk;
mod dialog;
mod fields;
mod forms;
mod receipt;
pub mod relief;
mod steps;
mod switch;

pub use active::{OverrideActions, OverrideFacts, OverrideLine};
pub use bulk::{engage_bulk, engage_callers, undo_bulk};
pub use forms::{Pace, engage, release};
pub use receipt::{ReceiptView, step};
pub use relief::relief;
pub use steps::stepping;
pub use switch::{engage_button, release_switch};
