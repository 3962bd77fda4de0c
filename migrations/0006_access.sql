-- A restore runs this file too, in its own transaction and before the server migrates, so it must be safe to run twice.

-- Users and tokens that the store brought back when it went backwards, until an admin has reviewed them.
CREATE TABLE IF NOT EXISTS access_reviews (
    -- 'user' or 'token'.
    kind TEXT NOT NULL,
    -- A user's name or a token's id.
    id TEXT NOT NULL,
    PRIMARY KEY (kind, id)
);

-- At most one row: when access was last checked because the store had gone backwards.
CREATE TABLE IF NOT EXISTS access_checks (
    at BIGINT NOT NULL
);

-- Each service's revision when the store was last known to be restored or replaced. No override up to it is fresh.
CREATE TABLE IF NOT EXISTS restored_revisions (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    number BIGINT NOT NULL,
    PRIMARY KEY (environment, service)
);

-- At most one row: the file or the PostgreSQL database in which a server last saw this store. In a copy, it is wrong.
CREATE TABLE IF NOT EXISTS store_identity (
    identity TEXT NOT NULL
);
