"""The command line: its flags, and commands that open files, call the library and print."""
