-- What each replica can read. A release that knows nothing of this column has version 1.
ALTER TABLE replicas ADD COLUMN version BIGINT NOT NULL DEFAULT 1;
