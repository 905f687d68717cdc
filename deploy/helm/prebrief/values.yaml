image:
  # Build deploy/Dockerfile, and push it where your cluster can pull it.
  repository: prebrief
  tag: ""
  pullSecrets: []

# The name of a Secret that you make first. Each of its keys becomes an environment variable:
# PREBRIEF_DATABASE_URL, PREBRIEF_REDIS_URL, OPERATOR_KEY, and your models' and channels' keys.
secret: prebrief

# The text of prebrief.toml.
settings: |
  reply = "none"

# Longer than drain_seconds in [worker] and the server's pause before it stops.
graceSeconds: 45

server:
  replicas: 2
  port: 8000
  resources:
    requests: {cpu: 250m, memory: 384Mi}
    limits: {memory: 1Gi}

worker:
  replicas: 2
  probePort: 8001
  resources:
    requests: {cpu: "1", memory: 512Mi}
    limits: {memory: 1Gi}
  autoscaling:
    # Needs an adapter that offers the metric below through the external metrics API, as its maximum over servers.
    enabled: false
    maxReplicas: 10
    metric: prebrief_backlog_events
    eventsForEachWorker: 200
