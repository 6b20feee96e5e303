"""One view of a bagged model, whoever grew it, and the only code that talks to R."""
