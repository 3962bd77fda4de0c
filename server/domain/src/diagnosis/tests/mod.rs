mod rehearsed;
mod scenarios;
mod shop;
mod world;
