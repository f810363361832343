"""Writers of one SNP data set as a PLINK text file set, an EIGENSTRAT file set, or aligned sequences."""

import numpy as np
from support.genotype_dialects import join_rows

IUPAC_CODES = np.array([list("AMRWN"), list("MCSYN"), list("RSGKN"), list("WYKTN"), list("NNNNN")])
FLANK = "TGCAGGATTACAGATTACAG"


def write_files(directory, contents):
    """Write each text or bytes of ``contents`` under its name, and return the first path."""
    for name, content in contents.items():
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / next(iter(contents))


def format_ped(panel, codes="ACGT", missing_code="0", *, allele_separator=" ", separator=" ", header=""):
    rows = [
        [f"site{site}", name, 0, 0, 1, -9, *map(allele_separator.join, alleles)]
        for name, site, alleles in zip(panel.names, panel.site_numbers, panel.encode(codes, missing_code), strict=True)
    ]
    loci = [[1, name, 0, 1000 * (index + 1)] for index, name in enumerate(panel.loci)]
    return {"a.ped": header + join_rows(rows, separator), "a.map": header + join_rows(loci, "\t")}


def format_eigenstrat(panel, encoding="text"):
    """Return the biallelic loci, with the ``encoding`` text, GENO or TGENO."""
    loci = [locus for locus in range(len(panel.loci)) if len(panel.list_alleles(locus)) <= 2]
    bases = panel.bases[:, loci]
    dosages = np.where(bases[:, :, 0] < 0, 9, (bases == bases.max(axis=(0, 2))[:, None]).sum(axis=2)).T
    content = join_rows(dosages, "")
    if encoding != "text":
        records = dosages if encoding == "GENO" else dosages.T
        size = max(48, (records.shape[1] + 3) // 4)
        content = f"{encoding} {len(panel.names):7} {len(loci):7} 0 0".encode().ljust(
            size if encoding == "GENO" else 48, b"\0"
        )
        for record in records:
            content += int("".join(str(min(dosage, 3)) for dosage in record).ljust(4 * size, "0"), 4).to_bytes(size)
    return {
        "a.geno": content,
        "a.snp": join_rows([panel.loci[locus], 1, 0.0, 1000 * (locus + 1), "A", "C"] for locus in loci),
        "a.ind": join_rows(
            [name, "U", f"site{site}"] for name, site in zip(panel.names, panel.site_numbers, strict=True)
        ),
    }


def list_sequences(panel, sites, suffixes):
    """Return labels and sequences: one for each of ``suffixes``, or a consensus if there are none."""
    bases = panel.bases[:, sites]
    symbols = np.array([*"ACGTN"])[bases] if suffixes else IUPAC_CODES[bases[:, :, 0], bases[:, :, 1]][:, :, None]
    return [
        (name + suffix, FLANK + "".join(symbols[index, :, copy]))
        for index, name in enumerate(panel.names)
        for copy, suffix in enumerate(suffixes or [""])
    ]


def format_fasta(records):
    return "".join(f">{label}\n{sequence}\n" for label, sequence in records)


def format_loci(panel, suffixes=(), prefix=""):
    text = ""
    for number, sites in enumerate(np.array_split(np.arange(len(panel.loci)), 5)):
        text += join_rows(
            ([prefix + label, sequence] for label, sequence in list_sequences(panel, sites, suffixes)), "    "
        )
        text += f"//      *  -   |{number}|\n"
    return text


def format_stacks_fasta(panel):
    records = [
        (f"CLocus_{number}_Sample_{row // 2}_Locus_{number}_Allele_{row % 2} [{label}]", sequence)
        for number, sites in enumerate(np.array_split(np.arange(len(panel.loci)), 5))
        for row, (label, sequence) in enumerate(list_sequences(panel, sites, ["", ""]))
    ]
    return "# Stacks version 2.68\n" + format_fasta(records)
