ALTER TABLE environments ADD COLUMN needs_approval BIGINT NOT NULL DEFAULT 0;

-- What has become of each policy version.
CREATE TABLE fates (
    environment TEXT NOT NULL,
    service TEXT NOT NULL,
    version BIGINT NOT NULL,
    fate TEXT NOT NULL,
    -- Orders the versions by when each last became stable. Null if it never has.
    stable_at BIGINT,
    -- JSON: its wait for approval and its rollout. Null if it had neither.
    course TEXT,
    PRIMARY KEY (environment, service, version),
    FOREIGN KEY (environment, service, version) REFERENCES policy_versions (environment, service, version)
);

INSERT INTO fates (environment, service, version, fate, stable_at)
SELECT v.environment, v.service, v.version,
       CASE WHEN v.version = s.policy_version THEN 'stable' ELSE 'replaced' END, v.version
FROM policy_versions v JOIN services s ON s.environment = v.environment AND s.name = v.service;
