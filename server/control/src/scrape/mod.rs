//! Scraping: figures from services that have resilience of their own, with no change to their code.

mod body;
pub mod fetch;
pub mod scrapers;
pub mod targets;
