"""The command line: options in, a library call, text or JSON out."""
