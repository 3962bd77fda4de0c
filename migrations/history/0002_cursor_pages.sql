-- The cursors that do not fit in a service's row of history_cursors, which is its page 0.
CREATE TABLE history_cursor_pages (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    page BIGINT NOT NULL,
    packed BYTEA NOT NULL,
    PRIMARY KEY (environment, service, page)
);
