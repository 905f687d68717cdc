apiVersion: v2
name: prebrief
description: prebrief's server and workers. Bring your own PostgreSQL and Redis.
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
