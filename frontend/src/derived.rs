//! This module provides a memo whose machinery is compiled once, whatever type it holds.
//!
//! Leptos's own `Memo` is compiled again for each closure, and those copies took a seventh of the
//! bundle.

use std::{any::Any, marker::PhantomData, sync::Arc};

use leptos::prelude::{GetUntracked, Memo, Signal, Track};

type Erased = Arc<dyn Any + Send + Sync>;
type Compute<T> = Box<dyn Fn(Option<&T>) -> T + Send + Sync>;

/// A value that is computed from signals. It notifies its own readers only when it changes.
pub struct Derived<T>(Memo<Erased>, PhantomData<fn() -> T>);

impl<T> Clone for Derived<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Derived<T> {}

fn memo(compute: Compute<Erased>) -> Memo<Erased> {
    Memo::new_with_compare(compute, |old, new| {
        old.zip(new).is_none_or(|(old, new)| !Arc::ptr_eq(old, new))
    })
}

impl<T: PartialEq + Send + Sync + 'static> Derived<T> {
    /// `compute` is given the value that it returned last time.
    pub fn new(compute: impl Fn(Option<&T>) -> T + Send + Sync + 'static) -> Self {
        Self::of(Box::new(compute))
    }

    fn of(compute: Compute<T>) -> Self {
        let erased = move |last: Option<&Erased>| {
            let before = last.and_then(|last| last.downcast_ref());
            let value = compute(before);
            last.filter(|_| before == Some(&value))
                .cloned()
                .unwrap_or_else(|| Arc::new(value))
        };
        Self(memo(Box::new(erased)), PhantomData)
    }

    /// Returns `None` once the component that owns the value has been removed.
    pub fn try_read_untracked(self) -> Option<Arc<T>> {
        self.0.try_get_untracked()?.downcast().ok()
    }

    pub fn read_untracked(self) -> Arc<T> {
        self.try_read_untracked()
            .expect("a derived value is read only while its owner lives")
    }

    pub fn read(self) -> Arc<T> {
        self.0.track();
        self.read_untracked()
    }

    pub fn with<U>(self, look: impl FnOnce(&T) -> U) -> U {
        look(&self.read())
    }
}

impl<T: Clone + PartialEq + Send + Sync + 'static> Derived<T> {
    pub fn get(self) -> T {
        T::clone(&self.read())
    }

    pub fn get_untracked(self) -> T {
        T::clone(&self.read_untracked())
    }
}

impl<T: Clone + PartialEq + Send + Sync + 'static> From<Derived<T>> for Signal<T> {
    fn from(derived: Derived<T>) -> Self {
        Self::derive(move || derived.get())
    }
}
