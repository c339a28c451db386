# MendelianRandomization's estimators on each replicate of a long table.
#
#     Rscript benchmarks/mr_peers.R IN.tsv OUT.tsv SAMPLE_SIZE
#
# The bootstraps are shortened, cML is MA-BIC without data perturbation and with up to 80% invalid, and the
# contamination mixture searches from -2 to 2 in finer steps than its default.
suppressMessages(library(MendelianRandomization))
arguments <- commandArgs(trailingOnly = TRUE)
size <- as.numeric(arguments[3])

methods <- list(
  IVW = function(d) mr_ivw(d, model = "random"),
  Egger = function(d) mr_egger(d),
  dIVW = function(d) mr_divw(d),
  Median = function(d) mr_median(d, iterations = 200),
  Mode = function(d) mr_mbe(d, iterations = 60),
  ConMix = function(d) mr_conmix(d, CIMin = -2, CIMax = 2, CIStep = 0.004),
  cML = function(d) mr_cML(d, DP = FALSE, K_vec = 0:floor(0.8 * length(d@betaX)), n = size)
)

answer <- function(method, d) {
  fit <- suppressWarnings(methods[[method]](d))
  if (method == "Egger") return(c(fit@Estimate, fit@CILower.Est, fit@CIUpper.Est))
  c(fit@Estimate, min(fit@CILower), max(fit@CIUpper))
}

long <- read.delim(arguments[1])
rows <- lapply(split(long, long$replicate), function(t) {
  d <- mr_input(t$beta_exposure, t$se_exposure, t$beta_outcome, t$se_outcome)
  found <- sapply(names(methods), function(method) tryCatch(answer(method, d), error = function(e) rep(NA, 3)))
  data.frame(
    replicate = t$replicate[1], truth = t$truth[1], method = names(methods),
    estimate = found[1, ], lower = found[2, ], upper = found[3, ]
  )
})
write.table(do.call(rbind, rows), arguments[2], sep = "\t", quote = FALSE, row.names = FALSE)
