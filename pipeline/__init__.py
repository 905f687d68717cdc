"""What happens to a message. Private, and never imports Celery."""
