-- Each time that someone raised a switch, with the traffic before and after.
CREATE TABLE switch_uses (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    revision BIGINT NOT NULL,
    switch TEXT NOT NULL,
    complete BIGINT NOT NULL,
    -- JSON, here and below.
    body TEXT NOT NULL,
    PRIMARY KEY (environment, service, revision, switch),
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);

-- Those that run or hold.
CREATE TABLE stepped_releases (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    switch TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (environment, service, switch),
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);

CREATE TABLE bulk_changes (
    id TEXT PRIMARY KEY,
    environment TEXT NOT NULL REFERENCES environments (name),
    body TEXT NOT NULL
);

CREATE TABLE alert_rules (
    environment TEXT NOT NULL REFERENCES environments (name),
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (environment, name)
);

-- What must happen only once, such as acting on one firing of an alert.
CREATE TABLE done_once (
    what TEXT PRIMARY KEY,
    at BIGINT NOT NULL
);
CREATE INDEX done_once_by_age ON done_once (at);

CREATE TABLE destinations (
    id TEXT PRIMARY KEY,
    environment TEXT NOT NULL REFERENCES environments (name) ON DELETE CASCADE,
    name TEXT NOT NULL,
    form TEXT NOT NULL,
    -- These two have to be used, so they cannot be hashed.
    url TEXT NOT NULL,
    secret TEXT NOT NULL,
    delivered_at BIGINT,
    -- In a row, with when they began and the last one's cause.
    failures BIGINT NOT NULL,
    failing_since BIGINT,
    failure TEXT,
    retry_at BIGINT NOT NULL,
    lost BIGINT NOT NULL,
    UNIQUE (environment, name)
);

CREATE TABLE outbox (
    destination TEXT NOT NULL REFERENCES destinations (id) ON DELETE CASCADE,
    -- The change's generation, and the notice's place within that change.
    generation BIGINT NOT NULL,
    place BIGINT NOT NULL,
    at BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (destination, generation, place)
);

-- The times for which a burn alert fired.
CREATE TABLE burn_episodes (
    id TEXT PRIMARY KEY,
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    slo TEXT NOT NULL,
    severity TEXT NOT NULL,
    why TEXT NOT NULL,
    from_at BIGINT NOT NULL,
    until_at BIGINT,
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);
CREATE INDEX burn_episodes_by_end ON burn_episodes (until_at);

-- For the handoff that has not been accepted yet.
CREATE TABLE handoff_notes (
    id TEXT PRIMARY KEY,
    environment TEXT NOT NULL REFERENCES environments (name) ON DELETE CASCADE,
    at BIGINT NOT NULL,
    body TEXT NOT NULL
);

-- Never updated.
CREATE TABLE handoffs (
    environment TEXT NOT NULL REFERENCES environments (name) ON DELETE CASCADE,
    number BIGINT NOT NULL,
    at BIGINT NOT NULL,
    source_kind TEXT NOT NULL,
    source_id TEXT NOT NULL,
    source_name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (environment, number)
);

CREATE INDEX audit_by_environment ON audit (environment, at);
