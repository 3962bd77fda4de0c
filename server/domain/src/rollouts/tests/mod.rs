mod cohorts;
mod gates;
mod paused;
mod simulation;
mod world;
