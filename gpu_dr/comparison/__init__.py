"""Which method, with how many components: one sweep over methods, settings and sizes."""
