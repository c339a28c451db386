"""Reading a table that puts SNPs in groups."""

import numpy as np
import pandas as pd

from bayesmr.arrays import Texts
from bayesmr.errors import InputError, listing
from bayesmr.files import PathLike
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.io.subsets import SNP_NAMES, no_snp_found
from bayesmr.tables.reading import read_table
from bayesmr.tables.table import Table

UNLISTED = "other"
_NOT_ANNOTATIONS = ("chromosome", "chr", "chrom", "position", "bp", "pos", "cm", "base")


def read_annotation(source: PathLike | pd.DataFrame, genotypes: Genotypes) -> Texts:
    """Each of the genotypes' variants' group, which is `UNLISTED` where the table gives none.

    Beside the SNPs' names, the table has nothing, one column of labels, or a column of 0s and 1s for each group.
    """
    table = read_table(source, known=SNP_NAMES, header_required=False)
    named = table.find(*SNP_NAMES)
    snp = named or table.cells.columns[0]
    skipped = {snp, *map(table.find, _NOT_ANNOTATIONS)}
    labels = _labels(table, [column for column in table.cells if column not in skipped], has_header=bool(named))
    pairs = pd.DataFrame({"snp": table.text(snp), "label": labels})
    pairs = pairs.mask(pairs == "").dropna().drop_duplicates()
    names = genotypes.variants["variant"]
    pairs = pairs[pairs["snp"].isin(names)]
    if pairs.empty:
        raise no_snp_found(table.text(snp), genotypes)
    twice = np.isin(np.arange(len(table)), pairs.index[pairs["snp"].duplicated()])
    table.refuse(snp, twice, "is in another group too. Give each SNP one group, and overlaps a group of their own.")
    return names.map(pairs.set_index("snp")["label"]).fillna(UNLISTED).to_numpy(dtype=object)


def _labels(table: Table, columns: list[str], *, has_header: bool) -> Texts:
    if not columns:
        return np.full(len(table), "listed", dtype=object)
    values = np.array([table.parsed(column).values for column in columns])
    if not (has_header and np.isin(values, (0, 1)).all()):
        if len(columns) > 1:
            raise InputError(
                f"{table.name} has the columns {listing(columns)} beside the SNPs' names. Keep one column of labels, "
                "or under a header that starts with SNP, give each group a column of 0s and 1s."
            )
        return table.text(columns[0])
    for number, column in enumerate(columns):
        again = (values[number] == 1) & values[:number].any(axis=0)
        table.refuse(column, again, "puts the SNP in a second group. Give overlaps a column of their own.")
    return np.where(values.any(axis=0), np.array(columns, dtype=object)[values.argmax(axis=0)], "")
