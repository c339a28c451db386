"""The one search for a table's separator and header, in files of any size."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from bayesmr.errors import InputError, listing
from bayesmr.files import PathLike
from bayesmr.tables.table import column_key

type NumberedRows = dict[int, list[str]]
"""The trimmed cells of every row that holds anything, by line number."""

# Titles and notes above a header take fewer rows than this.
ROWS_INSPECTED = 200
# "#NA" is a missing value, and "#CHROM" a name.
COMMENT = "#(?:[ #]|$)"


class NoHeaderError(InputError):
    """No row has a known column name."""


def find_header(source: PathLike, rows: NumberedRows, known: Collection[str]) -> tuple[int, list[str]]:
    """The line and names of the early row with the most names out of ``known``."""
    keys = {column_key(name) for name in known}
    hits = {line: sum(column_key(cell) in keys for cell in rows[line]) for line in islice(rows, ROWS_INSPECTED)}
    if not any(hits.values()):
        raise NoHeaderError(
            f"{source} has no header that names any of {listing(known, 8)}; it starts with "
            f"{' '.join(next(iter(rows.values()), []))[:80]!r}. Add a header row with those names."
        )
    start = max(hits, key=lambda line: hits[line])
    body = list(rows_below(rows, start).values())
    return start, distinct_columns(with_row_names(rows[start], body), body)


def rows_below(rows: NumberedRows, start: int) -> NumberedRows:
    """The data under a header, which files joined end to end repeat, less any comments."""
    below = ((line, row) for line, row in rows.items() if line > start and row != rows[start])
    return {line: row for line, row in below if not re.match(COMMENT, row[0])}


def without_comments(rows: NumberedRows) -> NumberedRows:
    """For a table that may have no header. A header behind a mark stays, and so does "#" over row numbers."""
    data = {line: row for line, row in rows.items() if not re.match(COMMENT, row[0])}
    if not data or len(data) == len(rows):
        return data
    start, first = next(iter(data.items()))
    above = rows.get(start - 1, [])
    heads = len(above) == len(first) > 1 and (above[0] != "#" or first[0] == "1")
    return {start - 1: above} | data if heads else data


def distinct_columns(names: list[str], body: Collection[list[str]]) -> list[str]:
    """The header, with no name for a column that repeats an earlier one's name and cells."""
    first: dict[str, int] = {}
    earlier = [first.setdefault(column_key(name), place) for place, name in enumerate(names)]
    copy = [a != b and all(row[a : a + 1] == row[b : b + 1] for row in body) for a, b in enumerate(earlier)]
    return ["" if copied else name for name, copied in zip(names, copy, strict=True)]


def with_row_names(header: list[str], body: Sequence[list[str]]) -> list[str]:
    """The header, lengthened if every row is one longer: by R's row names, or else by a separator at its end."""
    if not body or any(len(row) != len(header) + 1 for row in body):
        return header
    if not any(row[-1] for row in body):
        return [*header, ""]
    return ["", *header] if len({row[0] for row in body}) == len(body) else header


def numbered_rows(rows: Iterable[tuple[int, Sequence[str]]]) -> NumberedRows:
    trimmed = ((line, [cell.strip() for cell in row]) for line, row in rows)
    return {line: cells for line, cells in trimmed if any(cells)}


def split_lines(source: PathLike, lines: Iterable[str]) -> tuple[str, NumberedRows]:
    """The separator of delimited text, and its rows. A VCF's ``##`` lines and Markdown's fences hold no cells."""
    lines = ["" if line.startswith(("```", "##")) else line for line in lines]
    separator = _guess_separator(list(islice(filter(str.strip, lines), ROWS_INSPECTED)))
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    elif separator == "\t":  # A header may have been typed with spaces.
        width = max(line.count("\t") for line in lines[:ROWS_INSPECTED]) + 1
        lines = ["\t".join(line.split()) if "\t" not in line and len(line.split()) == width else line for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return separator, numbered_rows((reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: {error}. Look for an unclosed quotation mark.") from error


def _guess_separator(lines: Sequence[str]) -> str:
    """The field separator of these lines; a space stands for any run of white space."""
    bare = [re.sub(r'"[^"]*"', "x", line).strip("\r\n") for line in lines]
    for separator in "\t;|,":
        split = [line for line in bare if separator in line]
        # Titles may outnumber the rows of a short table, but they don't end it.
        if not split or (2 * len(split) <= len(bare) and not all(separator in line for line in bare[-2:])):
            continue
        if separator in ";|" and _inside_fields(bare, bare.index(split[0])):
            continue
        words = {len(line.split()) for line in split}
        mixed_blanks = separator == "\t" and len(words) == 1 and min(words) > max(s.count("\t") for s in split) + 1
        decimal_commas = separator == "," and min(words) > 1 and not re.search(r"\D,|,\D", "0".join(split))
        return " " if mixed_blanks or decimal_commas else separator
    return " "


def _inside_fields(lines: Sequence[str], first: int) -> bool:
    """Whether a mark that first appears on this line is only text: commas or spaces split it as they do a header."""
    widths = ({len(line.split(other)) for line in lines[first - 1 :]} for other in (",", None))
    return first > 0 and any(len(found) == 1 and min(found) > 2 for found in widths)
