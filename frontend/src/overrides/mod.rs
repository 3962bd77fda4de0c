//! These modules engage, change and release overrides. Each action has a confirmation, and then
//! shows its receipt.

mod active;
mod dialog;
mod forms;
mod receipt;
pub mod relief;
mod steps;

pub use active::{OverrideActions, OverrideFacts, OverrideLine};
pub use forms::{Pace, engage, engage_bulk, release};
pub use receipt::{ReceiptView, step};
pub use relief::relief;
pub use steps::stepping;
