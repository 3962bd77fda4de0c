apiVersion: v2
name: fusebox
description: The Fusebox server, and a relay that serves a cluster's agents while the server is down.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
