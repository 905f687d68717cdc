"""Chat channels: `webhooks` takes messages in, `delivery` sends replies out, and each vendor has one module."""
