"""Object instances from masks, from labels and from geometry."""
