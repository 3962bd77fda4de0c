//! This module filters and sorts the page of all switches.

use fusebox_api::ServiceSwitch;

use super::order::sorted;

/// Returns the switches whose own name, service or relieved dependency contains `typed`. Engaged
/// ones come first, and then the least harmful.
pub fn matching(all: &[ServiceSwitch], typed: &str) -> Vec<ServiceSwitch> {
    let typed = typed.trim().to_lowercase();
    let is_wanted = |ServiceSwitch { service, switch }: &&ServiceSwitch| {
        let mut names = [service, &switch.name].into_iter().chain(&switch.relieves);
        names.any(|name| name.to_lowercase().contains(&typed))
    };
    sorted(all.iter().filter(is_wanted).cloned(), |listed| {
        listed.switch.rank()
    })
}
