//! These are the components that all pages are built from. Their styles are in
//! `style/components.css`.

pub mod badge;
mod button;
pub mod chart;
pub mod choice;
mod copy;
mod dialog;
mod explained;
mod form;
mod form_dialog;
mod heading;
pub mod loaded;
mod panel;
pub mod table;
mod toast;
mod zone;

pub use badge::{Badge, badge};
pub use button::{ActionButton, Ownership};
pub use chart::{Timeline, Zooming, chart, clock_ticks, paths, percent, spark};
pub use choice::{choice, offer_unclaimed};
pub use copy::Copyable;
pub use dialog::{Dialogs, Modal};
pub use explained::{explained, figure_key};
pub use form::{Field, Form, Presets, Select, error_of, options};
pub use form_dialog::{FormDialog, confirm, confirm_with};
pub use heading::Heading;
pub use loaded::{is_outdated, loaded, selector};
pub use panel::{empty, section};
pub use table::{Fold, rows, steady_rows, table};
pub use toast::Toast;
pub use zone::ZoneSelect;
