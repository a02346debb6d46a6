"""From texts to entities, on any back end, and redaction."""
