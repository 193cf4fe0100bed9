"""Results that were computed elsewhere, stored as studies that are never trained."""
