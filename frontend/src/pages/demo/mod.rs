//! These panels exist only in `fusebox demo`: the guide, and the buttons that break the shop.

mod faults;
mod guide;

pub use faults::Faults;
pub use guide::Guide;
