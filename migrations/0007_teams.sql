-- A restore runs this file too, in its own transaction and before the server migrates, so it must be safe to run twice.
-- It adds no column to an earlier table, because a replica of the last release would fail on its prepared statements.

CREATE TABLE IF NOT EXISTS teams (
    name TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL
);

-- The roles that users and groups hold for a team, a service or an environment. A null sets no limit.
CREATE TABLE IF NOT EXISTS grants (
    id TEXT PRIMARY KEY,
    -- 'user' or 'group'.
    holder_kind TEXT NOT NULL,
    holder TEXT NOT NULL,
    role TEXT NOT NULL,
    team TEXT REFERENCES teams (name),
    service TEXT,
    environment TEXT,
    created_at BIGINT NOT NULL
);

-- The groups with grants that each user of single sign-on had at their last sign-in.
CREATE TABLE IF NOT EXISTS user_groups (
    user_name TEXT NOT NULL REFERENCES users (name),
    group_name TEXT NOT NULL,
    PRIMARY KEY (user_name, group_name)
);

-- A revoked token keeps its rows, even after its team has been deleted.
CREATE TABLE IF NOT EXISTS token_teams (
    token TEXT NOT NULL REFERENCES tokens (id),
    team TEXT NOT NULL,
    PRIMARY KEY (token, team)
);

CREATE TABLE IF NOT EXISTS service_teams (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    -- Null once the service has left its team for none.
    team TEXT,
    PRIMARY KEY (environment, service),
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);

CREATE TABLE IF NOT EXISTS destination_teams (
    destination TEXT PRIMARY KEY REFERENCES destinations (id) ON DELETE CASCADE,
    team TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS note_teams (
    note TEXT PRIMARY KEY REFERENCES handoff_notes (id) ON DELETE CASCADE,
    team TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS handoff_teams (
    environment TEXT NOT NULL,
    number BIGINT NOT NULL,
    team TEXT NOT NULL,
    PRIMARY KEY (environment, number),
    FOREIGN KEY (environment, number) REFERENCES handoffs (environment, number) ON DELETE CASCADE
);

-- The real kind, the labels and the keys of each override whose kind is stored as 'scoped'. Whatever
-- cannot read this row cannot read the override either, and so never applies it to everyone.
CREATE TABLE IF NOT EXISTS override_scopes (
    override_id TEXT PRIMARY KEY REFERENCES overrides (id) ON DELETE CASCADE,
    -- JSON.
    scope TEXT NOT NULL
);

-- Those that no owner has acknowledged yet.
CREATE TABLE IF NOT EXISTS glass_breaks (
    id TEXT PRIMARY KEY,
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    at BIGINT NOT NULL,
    by_name TEXT NOT NULL,
    what TEXT NOT NULL,
    reason TEXT NOT NULL,
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);
