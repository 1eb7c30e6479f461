"""From a study to its journals: concurrency, resuming, the spend cap and progress."""
