"""Each command's options. Its work is in ``runs``, imported late so that --help is fast."""
