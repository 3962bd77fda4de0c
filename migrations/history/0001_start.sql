-- Runs on SQLite, in a file of its own, and on PostgreSQL beside the other tables. Times are milliseconds since 1970.

-- Each boot's last totals. They change in the same transaction as the blocks, so a report counts once.
CREATE TABLE history_cursors (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    packed BYTEA NOT NULL,
    PRIMARY KEY (environment, service)
);

CREATE TABLE history_blocks (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    -- 0 for the service's own series, 1 for its dependencies'.
    part BIGINT NOT NULL,
    width BIGINT NOT NULL,
    start_at BIGINT NOT NULL,
    packed BYTEA NOT NULL,
    PRIMARY KEY (environment, service, part, width, start_at)
);
CREATE INDEX history_blocks_by_age ON history_blocks (width, start_at);

-- The times for which a breaker stayed in one state. The one that has not ended is in the cursors.
CREATE TABLE history_spans (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    dependency TEXT NOT NULL,
    instance TEXT NOT NULL,
    from_at BIGINT NOT NULL,
    until_at BIGINT NOT NULL,
    state TEXT NOT NULL,
    why TEXT
);
CREATE INDEX history_spans_by_end ON history_spans (environment, service, until_at);
