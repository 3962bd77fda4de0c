-- On PostgreSQL only. Times are the database's own, and nothing here is worth a backup.

CREATE TABLE replicas (
    id TEXT PRIMARY KEY,
    since TIMESTAMPTZ NOT NULL,
    until TIMESTAMPTZ NOT NULL
);

-- What each replica has heard in the last half minute, for the others.
CREATE UNLOGGED TABLE relay (
    -- Microseconds since 1970, in the order of commit.
    at BIGINT NOT NULL,
    replica TEXT NOT NULL,
    packed BYTEA NOT NULL
);
CREATE INDEX relay_by_age ON relay (at);
ALTER TABLE relay ALTER COLUMN packed SET STORAGE EXTERNAL;
