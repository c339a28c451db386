# Fit GRMs in GCTA's format with gaston (REML; many traits share a decomposition) or BGLR (Gibbs sampling).
#   Rscript h2_peers.R gaston|BGLR PHENOTYPES PREFIX...
arguments <- commandArgs(trailingOnly = TRUE)
traits <- read.table(arguments[2])[-(1:2)]
y <- traits[[1]]

read_grm <- function(prefix) {
  n <- length(y)
  grm <- matrix(0, n, n)
  grm[upper.tri(grm, diag = TRUE)] <- readBin(paste0(prefix, ".grm.bin"), "numeric", n * (n + 1) / 2, size = 4)
  grm + t(grm) - diag(diag(grm))
}
grms <- lapply(arguments[-(1:2)], read_grm)

seconds <- system.time(if (length(traits) > 1) {
  decomposed <- eigen(grms[[1]], symmetric = TRUE)
  fits <- lapply(traits, gaston::lmm.diago, eigenK = decomposed, verbose = FALSE)
  h2 <- fits[[1]]$tau / (fits[[1]]$tau + fits[[1]]$sigma2)
} else if (arguments[1] == "gaston") {
  fit <- gaston::lmm.aireml(y, K = grms, verbose = FALSE)
  h2 <- fit$tau / (sum(fit$tau) + fit$sigma2)
} else {
  terms <- lapply(grms, function(grm) list(K = grm, model = "RKHS"))
  fit <- BGLR::BGLR(y, ETA = terms, nIter = 3000, burnIn = 500, verbose = FALSE, saveAt = tempfile())
  genetic <- sapply(fit$ETA, function(term) term$varU)
  h2 <- genetic / (sum(genetic) + fit$varE)
})[["elapsed"]]
message(sprintf("  %s: the fit alone took %.1f s; h2 %s", arguments[1], seconds, toString(round(h2, 4))))
