# coloc.abf and coloc.susie on regions that benchmarks/regions.py wrote.
#
#     Rscript benchmarks/coloc.R FOLDER COUNT
suppressMessages(library(coloc))
arguments <- commandArgs(trailingOnly = TRUE)

quietly <- function(work) {
  capture.output(found <- suppressWarnings(suppressMessages(work)))
  found
}

answers <- function(number) {
  t <- read.delim(file.path(arguments[1], paste0(number, ".tsv")))
  ld <- matrix(readBin(file.path(arguments[1], paste0(number, ".ld")), "double", nrow(t)^2), nrow(t))
  ld <- (ld + t(ld)) / 2
  diag(ld) <- 1
  dimnames(ld) <- list(t$variant, t$variant)
  trait <- function(side) {
    list(
      snp = t$variant, position = t$position, beta = t[[paste0("beta_", side)]], varbeta = t[[paste0("se_", side)]]^2,
      N = t[[paste0("n_", side)]][1], MAF = pmin(t$eaf, 1 - t$eaf), type = "quant", LD = ld
    )
  }
  abf <- quietly(coloc.abf(trait("exposure"), trait("outcome")))$summary[2:6]
  # By default a fit that doesn't converge is repeated without end.
  run <- function(side) runsusie(trait(side), repeat_until_convergence = FALSE)
  pairs <- function() as.data.frame(coloc.susie(run("exposure"), run("outcome"))$summary)
  seconds <- system.time(found <- tryCatch(quietly(pairs()), error = function(e) data.frame()))[["user.self"]]
  susie <- if (nrow(found)) unlist(found[which.max(found$PP.H4.abf), paste0("PP.H", 0:4, ".abf")]) else rep(NA, 5)
  setNames(c(abf, susie, seconds), c(paste0("abf", 0:4), paste0("susie", 0:4), "seconds"))
}

rows <- t(sapply(seq_len(as.integer(arguments[2])) - 1, answers))
write.table(rows, file.path(arguments[1], "answers.tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
