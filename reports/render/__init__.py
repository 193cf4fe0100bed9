"""From a document to a report's files."""
