-- Runs on SQLite and PostgreSQL. Times are milliseconds since 1970; flags are 0 or 1.

-- One row. Every change raises `generation` first, which also makes changes take turns.
CREATE TABLE meta (
    generation BIGINT NOT NULL
);
INSERT INTO meta (generation) VALUES (0);

CREATE TABLE users (
    name TEXT PRIMARY KEY,
    role TEXT NOT NULL,
    password_hash TEXT NOT NULL,
    disabled BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE sessions (
    secret_hash TEXT PRIMARY KEY,
    user_name TEXT NOT NULL REFERENCES users (name),
    expires_at BIGINT NOT NULL
);

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    secret_hash TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    environment TEXT,
    service TEXT,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

CREATE TABLE environments (
    name TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL
);

CREATE TABLE services (
    environment TEXT NOT NULL REFERENCES environments (name),
    name TEXT NOT NULL,
    policy_version BIGINT,
    -- JSON: the agents last known, so that a restarted server still counts those that do not come back.
    roster TEXT NOT NULL,
    PRIMARY KEY (environment, name)
);

-- Never updated.
CREATE TABLE policy_versions (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    version BIGINT NOT NULL,
    text TEXT NOT NULL,
    -- JSON: the same fields as `text`.
    document TEXT NOT NULL,
    source_kind TEXT NOT NULL,
    source_id TEXT NOT NULL,
    source_name TEXT NOT NULL,
    reason TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (environment, service, version),
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);

-- Those in force. The audit log has the ones that ended.
CREATE TABLE overrides (
    id TEXT PRIMARY KEY,
    version BIGINT NOT NULL,
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    kind TEXT NOT NULL,
    target TEXT NOT NULL,
    percent BIGINT NOT NULL,
    source_kind TEXT NOT NULL,
    source_id TEXT NOT NULL,
    source_name TEXT NOT NULL,
    reason TEXT NOT NULL,
    engaged_at BIGINT NOT NULL,
    until_at BIGINT NOT NULL,
    at_expiry TEXT NOT NULL,
    overdue BIGINT NOT NULL,
    release_at BIGINT,
    revision BIGINT NOT NULL,
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);
CREATE INDEX overrides_by_service ON overrides (environment, service);

-- A service's history. The highest number is what its agents should run.
CREATE TABLE revisions (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    number BIGINT NOT NULL,
    id TEXT NOT NULL,
    saved_at BIGINT NOT NULL,
    source_kind TEXT NOT NULL,
    source_id TEXT NOT NULL,
    source_name TEXT NOT NULL,
    action TEXT NOT NULL,
    -- JSON: what changed.
    subject TEXT NOT NULL,
    -- Its receipt: how many agents applied it, the others as JSON, and whether any is still awaited.
    applied BIGINT NOT NULL,
    seats TEXT NOT NULL,
    awaited BIGINT NOT NULL,
    PRIMARY KEY (environment, service, number),
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);

-- Never updated.
CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    source_kind TEXT NOT NULL,
    source_id TEXT NOT NULL,
    source_name TEXT NOT NULL,
    action TEXT NOT NULL,
    environment TEXT,
    service TEXT,
    target TEXT,
    reason TEXT,
    -- In lower case, for searching: SQL's own LOWER knows only ASCII on SQLite.
    reason_lower TEXT,
    before_json TEXT NOT NULL,
    after_json TEXT NOT NULL,
    revision BIGINT
);

-- Answers to writes that carried an Idempotency-Key, encrypted with the caller's credential.
CREATE TABLE answers (
    key_hash TEXT PRIMARY KEY,
    request_hash TEXT NOT NULL,
    sealed TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX answers_by_age ON answers (created_at);
