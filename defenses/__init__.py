"""The built-in defenses, one a file. They use only `bench`'s public API, and any file added here is found."""
