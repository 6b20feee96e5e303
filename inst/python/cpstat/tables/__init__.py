"""From a file as people save it to typed columns, or to a message that names the line at fault."""
