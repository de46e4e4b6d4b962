"""Text that libraries print, turned into facts."""
