"""What ingest writes and providers read: recent history, summaries, facts and the recall index."""
