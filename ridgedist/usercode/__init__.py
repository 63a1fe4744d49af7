"""Users' Python functions: loading them, and freezing them so that they can be fingerprinted and sent to workers."""
