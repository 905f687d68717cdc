"""Where and when the steps run. Private, but for the Celery app in `prebrief.workers.celery`."""
