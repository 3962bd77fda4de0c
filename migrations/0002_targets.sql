CREATE TABLE targets (
    id TEXT PRIMARY KEY,
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    url TEXT NOT NULL,
    interval_ms BIGINT NOT NULL,
    -- The value of the Authorization header. It has to be sent, so it cannot be hashed.
    credentials TEXT,
    FOREIGN KEY (environment, service) REFERENCES services (environment, name)
);

-- For the markers on a service's charts.
CREATE INDEX audit_by_service ON audit (environment, service, at);
