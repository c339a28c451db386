"""Tables that people save: finding the header, parsing numbers, reading and writing."""
