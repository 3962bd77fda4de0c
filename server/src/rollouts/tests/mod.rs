mod cohorts;
mod gates;
mod simulation;
mod world;
