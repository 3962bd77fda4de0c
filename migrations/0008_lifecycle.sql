-- The repository that manages a service, whether it is retired, and its last deploy marker.
CREATE TABLE IF NOT EXISTS service_lifecycles (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (environment, service),
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);

-- Where a version of a policy was applied from.
CREATE TABLE IF NOT EXISTS version_sources (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    version BIGINT NOT NULL,
    repository TEXT NOT NULL,
    commit_id TEXT,
    PRIMARY KEY (environment, service, version),
    FOREIGN KEY (environment, service, version) REFERENCES policy_versions (environment, service, version)
);

-- Every chart looks for notes.
CREATE INDEX IF NOT EXISTS audit_notes ON audit (environment, at) WHERE action = 'timeline.note';
