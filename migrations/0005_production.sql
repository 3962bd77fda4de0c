-- The latest changes, so that a server can tell what it has missed, and whether the store has gone backwards.
CREATE TABLE changes (
    generation BIGINT PRIMARY KEY,
    -- Random, so that the same generation in a restored store is not mistaken for it.
    stamp TEXT NOT NULL,
    -- JSON: what to read again.
    touched TEXT NOT NULL
);

-- When a server last came up on this store with no other running, and each service's revision then.
ALTER TABLE meta ADD COLUMN opened_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE services ADD COLUMN opened_on BIGINT NOT NULL DEFAULT 0;

-- JSON: what agents hold from another history, until someone adopts or discards it.
ALTER TABLE services ADD COLUMN conflict TEXT;

-- Revisions of other histories that have been adopted or discarded.
CREATE TABLE settled_revisions (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (environment, service, id),
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);

-- The issuer and subject of a user who signs in through OpenID Connect. Such a user has no password.
ALTER TABLE users ADD COLUMN identity TEXT;
