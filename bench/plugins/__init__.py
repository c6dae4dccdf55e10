"""Find defenses and attacks, and choose among them by SPEC."""
