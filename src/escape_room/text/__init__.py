"""What a seat is told, and how its reply is read."""
