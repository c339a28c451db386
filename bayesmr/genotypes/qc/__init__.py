"""Quality control of SNPs and people."""
